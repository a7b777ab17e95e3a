"""Ops on more arrays than one kernel takes."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import assert_matches, check, integers, run, whole

MANY = 260


def arrays(*shape, count=MANY):
    dtypes = "float32", "int32", "int8"
    return [whole(*shape, dtype=dtypes[i % 3], seed=i) for i in range(count)]


def zeros(xs):
    return tuple(np.zeros((), x.dtype) for x in xs)


def add_each(left, right):
    return tuple(a + b for a, b in zip(left, right, strict=True))


def test_unique_of_long_rows():
    rows = np.zeros((37, MANY), np.float32)
    rows[:, ::80] = integers(-1, 2, 37, 4)
    rows[20:30] = rows[:10]
    want = np.unique(rows, axis=0, return_index=True, return_counts=True)
    got = run(lambda x: tuple(jnp.unique(x, True, False, True, 0, size=len(want[0]))), rows)
    assert_matches(got, (want[0], *(each.astype(np.int32) for each in want[1:])))


@pytest.mark.parametrize(
    ("shape", "dim"), [((1, 3), 0), ((2,), 0), ((64,), 0), ((1001,), 0), ((3, 13, 2), 1)]
)
def test_sort_is_stable(shape, dim):
    check(lambda *xs: lax.sort(xs, dim, is_stable=True, num_keys=2), *arrays(*shape))


@pytest.mark.parametrize(("shape", "dims"), [((11,), (0,)), ((2, 3, 2), (0, 2)), ((0, 2), (0,))])
def test_reduce(shape, dims):
    check(lambda *xs: lax.reduce(xs, zeros(xs), add_each, dims), *arrays(*shape))


def test_reduce_window():
    def pool(*xs):
        padding = (1, 2), (0, 1)
        return lax.reduce_window(xs, zeros(xs), add_each, (2, 3), (2, 1), padding, (1, 2), (3, 2))

    check(pool, *arrays(7, 5))


# From what every device takes in one kernel to what some do not.
@pytest.mark.sample
@pytest.mark.parametrize("count", [32, 64, 65])
def test_counts_near_a_gpus_limit(count):
    def both(*xs):
        return lax.sort(xs, is_stable=True), lax.reduce(xs, zeros(xs), add_each, (0,))

    check(both, *arrays(300, count=count))
