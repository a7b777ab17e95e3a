"""Scatters of many windows into few places, for a GPU target."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, integers, normal, run, whole


def skewed(count, places):
    """Most go to one place, and some outside."""
    indices = integers(-2, places + 2, count)
    return np.where(integers(0, 4, count, seed=1) > 0, 1, indices).astype(np.int32)


def test_a_long_run_is_summed_in_pieces():
    """One after another, float16 ones stop at 2048."""
    got = run(lambda i: jnp.zeros(2, "float16").at[i].add(1), np.ones(8192, np.int32))
    assert got.tolist() == [0, 8192]


@pytest.mark.parametrize("method", ["add", "subtract", "max", "set"])
@pytest.mark.parametrize("window", [(), (3,)])
def test_skewed_indices(method, window):
    def scatter(x, indices, updates):
        return getattr(x.at[indices], method)(updates, wrap_negative_indices=False)

    check(scatter, whole(70, *window), skewed(5001, 70), whole(5001, *window))


def test_runs_that_end_at_and_beside_the_pieces_borders():
    indices = np.repeat(np.arange(8, dtype=np.int32), [128, 127, 129, 1, 256, 4000, 3, 1])

    def sums(x, indices):
        return jax.ops.segment_sum(x, indices, 9, indices_are_sorted=True)

    check(sums, whole(len(indices), dtype="int32"), indices)


def test_batches_and_two_coordinates():
    def histograms(rows, columns):
        return jnp.zeros((3, 4), "int32").at[rows, columns].add(1)

    check(jax.vmap(histograms), integers(0, 3, 2, 3000), integers(0, 4, 2, 3000, seed=1))


def launches_in_a_loop(fn, *args):
    return " while(" in jax.jit(fn).lower(*args).compile().as_text()


def test_updates_that_cannot_be_joined_take_several_launches():
    def scatter(x, indices):
        return x.at[indices].apply(lambda old: old * 3 + 1, indices_are_sorted=True)

    args = whole(5, dtype="uint32"), np.sort(integers(0, 5, 600_000))
    check(scatter, *args)
    assert launches_in_a_loop(scatter, *args)


def test_overlapping_windows_take_several_launches():
    def scatter(x, starts, windows):
        return lax.scatter_add(x, starts, windows, lax.ScatterDimensionNumbers((1,), (), (0,)))

    check(scatter, whole(20), integers(-1, 20, 270_000, 1), whole(270_000, 2))
    args = whole(2000), integers(-1, 2000, 270_000, 1), whole(270_000, 2)
    check(scatter, *args)
    assert launches_in_a_loop(scatter, *args)


@pytest.mark.parametrize("places", [70, 3000, 70_000])
@pytest.mark.parametrize(
    ("method", "dtype"), [("add", "float32"), ("min", "int32"), ("add", "uint32"), ("add", "int16")]
)
def test_every_method_for_its_size_of_destination(places, method, dtype):
    def scatter(x, indices, updates):
        return getattr(x.at[indices], method)(updates, wrap_negative_indices=False)

    check(scatter, whole(places, dtype=dtype), skewed(70_001, places), whole(70_001, dtype=dtype))


@pytest.mark.parametrize("row", [(24,), (3, 7)])
def test_an_embeddings_gradient_writes_each_row_once(row):
    def gradient(tokens, rows):
        return jnp.full((256, *row), 2.0).at[tokens].add(rows, wrap_negative_indices=False)

    args = skewed(3001, 256), whole(3001, *row)
    check(gradient, *args)
    assert "writes_all_rows" in jax.jit(gradient).lower(*args).compile().as_text()


def test_a_histogram_of_floats_repeats_and_keeps_negative_zeros():
    def histogram(bins, weights):
        return jnp.full(101, -0.0).at[bins].add(weights, mode="drop", wrap_negative_indices=False)

    args = np.minimum(skewed(50_000, 100), 99), normal(50_000)
    got = run(histogram, *args)
    assert got.tobytes() == run(histogram, *args).tobytes()
    assert np.signbit(got[100])
    inside = args[0] >= 0
    np.testing.assert_allclose(got, np.bincount(args[0][inside], args[1][inside], 101), atol=1e-4)
