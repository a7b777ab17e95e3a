"""Inputs at the edge of what a schedule or a number format takes for granted."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, check_numpy, integers, run, whole


@pytest.mark.sample
@pytest.mark.parametrize("count", [12, 40])
def test_sorted_scatter_whose_equal_destinations_are_not_neighbours(count):
    inner_batch = lax.ScatterDimensionNumbers((), (0,), (0,), (1,), (1,))

    def scatter(x, rows, columns, steps):
        starts = jnp.stack([rows, rows], 1)[..., None]
        ones = jnp.ones((count, 2))
        sorted_ = {"indices_are_sorted": True}
        return [
            x.at[rows[:, None], columns].add(1, **sorted_),
            x.at[rows, ::2].add(1, **sorted_),
            x.at[steps // 2, steps % 2].add(1, mode="clip", **sorted_),
            lax.scatter_add(x[:, :2], starts, ones, inner_batch, **sorted_),
        ]

    steps = np.arange(count, dtype="int32")
    check(scatter, whole(2, 6), steps * 2 // count, np.array([0, 2], "int32"), steps)


@pytest.mark.parametrize("dtype", ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e4m3b11fnuz"])
def test_the_nan_of_a_format_without_negative_zero_ties_with_no_number(dtype):
    x = np.tile(np.arange(256, dtype="uint8"), 2).view(getattr(jnp, dtype))
    keys = np.nan_to_num(x.astype("float32"), nan=-np.inf)
    rising, falling = run(lambda x: (jnp.argsort(x), lax.top_k(x, x.size)[1]), x)
    np.testing.assert_array_equal(rising, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(falling, np.argsort(-keys, kind="stable"))


def test_combiner_picks_from_a_stack_by_an_index_that_all_lanes_share():
    def combine(total, term):
        choices = jnp.stack([term[0], 2 * term[0]])
        return total[0] + lax.dynamic_index_in_dim(choices, term[1], keepdims=False), term[1]

    def fold(x, picks):
        return lax.reduce((x, jnp.broadcast_to(picks[:, None], x.shape)), (0.0, 0), combine, (0,))

    check(fold, whole(12, 16), integers(0, 2, 12))


@pytest.mark.parametrize("rows", [(2, 3, 5, 7, 6, 10, 14, 15, 21, 35), (4,)])
def test_a_long_chain_of_shuffles_compiles(rows):
    def shuffle(xp, x):
        for count in rows * (80 // len(rows)):
            x = xp.reshape(x, (count, -1)).T
        return x

    check_numpy(shuffle, np.arange(840, dtype="float32"))


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_one_flag_chooses_between_costly_sides(flag, dtype):
    def choose(flag, x, y):
        shared = jnp.exp(y * 0)
        one = jnp.where(flag, jnp.exp(x * 0) * shared + x, jnp.cos(y * 0) - y)
        return one + shared, jnp.where(flag, y, jnp.exp(y * 0)).sum(1)

    check(choose, np.bool_(flag), whole(37, 70, dtype=dtype), whole(37, 70, dtype=dtype, seed=1))


@pytest.mark.parametrize("shape", [(3, 512, 70), (1, 1024, 130), (1536, 1, 96)])
def test_ops_after_the_reduction_of_many_rows(shape):
    def finish(x, bias):
        return (x.sum(2) + bias).T, jnp.maximum(x.max(2), bias) * 2, x.argmax(2) + 1

    check(finish, whole(*shape), whole(*shape[:2], seed=1))
