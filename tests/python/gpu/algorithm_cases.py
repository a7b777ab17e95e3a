"""Sizes at which a GPU target changes its algorithm: radix passes, selection, chunks and panels."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax

from tests.python.ops.checks import (
    Tolerance,
    assert_matches,
    check,
    check_numpy,
    edge_values,
    integers,
    normal,
    run,
    whole,
)


def with_edges(x):
    edges = edge_values(x.dtype)
    x.reshape(-1)[integers(0, x.size, 5, len(edges))] = edges
    return x


@pytest.mark.parametrize(
    ("dtype", "shape", "axis"),
    [("float32", (140_001,), 0), ("int8", (3, 5003), 1), ("bfloat16", (17_001, 2), 0)],
)
def test_sorts_by_radix_are_stable(dtype, shape, axis):
    x = with_edges((normal(*shape) * 40).astype(dtype))
    check(lambda x: (jnp.sort(x, axis), jnp.argsort(x, axis, descending=True)), x)


def test_merge_paths_serve_any_comparator():
    keys = whole(2, 9001), whole(2, 9001, dtype="int32", seed=1), normal(2, 9001)
    check(lambda *all_: lax.sort(all_, num_keys=2), *keys)


@pytest.mark.parametrize(
    ("shape", "k"), [((301, 8), 2), ((5, 64), 64), ((3, 8200), 50), ((1_100_000,), 64), ((7, 3), 1)]
)
def test_top_k_by_selection(shape, k):
    def best(x, ties):
        return lax.top_k(x, k), lax.top_k(ties, k)

    check(best, normal(*shape), whole(*shape, dtype="int8"))


def test_top_k_of_lines_that_rise_or_hold_only_the_worst_value():
    lines = np.stack([np.arange(9000), np.zeros(9000), np.arange(9000) % 256]).astype("uint32")
    check(lambda x: lax.top_k(x, 64), lines)


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((2, 20_000), 1), ((3001, 17), 0)])
def test_scans_in_chunks(shape, axis):
    def scans(np_, x):
        rising = lax.cummax(x, axis) if np_ is jnp else np.maximum.accumulate(x, axis)
        if np_ is jnp:
            return 2 * jnp.cumsum(x, axis), lax.cumsum(x, axis, reverse=True), rising
        return 2 * np.cumsum(x, axis), np.flip(np.cumsum(np.flip(x, axis), axis), axis), rising

    check_numpy(scans, whole(*shape))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 4096), (1,)), ((5, 1001), (1,)), ((1200, 20), (0, 1)), ((10_200,), (0,))],
)
def test_ffts_in_local_memory(shape, axes):
    x = normal(*shape) + 1j * normal(*shape, seed=1)

    def transforms(np_, x):
        return np_.fft.fftn(x, axes=axes), np_.fft.ifftn(x, axes=axes)

    check_numpy(transforms, x.astype("complex64"), tolerance=Tolerance(of_largest=4))


@pytest.mark.parametrize("shape", [(600, 1024), (70, 1028)])
def test_a_vector_times_many_columns(shape):
    x, w = whole(shape[0], dtype="bfloat16"), whole(*shape, dtype="bfloat16")
    check(lambda x, w: (jnp.dot(x, w, preferred_element_type="float32") + 1, w.max(0)), x, w)


def matrices(*shape, dtype):
    x = normal(*shape)
    return (x + 1j * normal(*shape, seed=1) if dtype == "complex64" else x).astype(dtype)


def adjoint(x):
    return np.conj(np.swapaxes(x, -1, -2))


def on_the_device(fn, *args):
    assert "lapack_" not in jax.jit(fn).lower(*args).compile().as_text()
    return run(fn, *args)


def assert_product(a, b, want):
    """A backward stable method errs by a few roundings of the terms."""
    bound = 8 * np.finfo("float32").eps * (np.abs(a) @ np.abs(b)).max()
    assert np.abs(a.astype("complex128") @ b - want).max() <= bound


SQUARES = [((37, 5, 5), "float32"), ((2, 150, 150), "float32"), ((70, 70), "complex64")]
RECTANGLES = [*SQUARES, ((700, 40), "float32"), ((20, 100), "float32")]


@pytest.mark.parametrize(("shape", "dtype"), SQUARES)
def test_cholesky_and_triangular_solves(shape, dtype):
    x, b = matrices(*shape, dtype=dtype), matrices(*shape[:-1], 35, dtype=dtype)
    a = (x @ adjoint(x) + shape[-1] * np.eye(shape[-1])).astype(dtype)

    def solve(a, b):
        factor = jnp.linalg.cholesky(a)
        options = {"left_side": True, "lower": True}
        half = lax.linalg.triangular_solve(factor, b, **options)
        whole_ = lax.linalg.triangular_solve(
            factor, half, transpose_a=True, conjugate_a=True, **options
        )
        return factor, half, whole_, jnp.linalg.cholesky(a.at[..., -2, -2].set(-1))

    factor, half, solution, failed = on_the_device(solve, a, b)
    assert np.array_equal(factor, np.tril(factor))
    assert_product(factor, adjoint(factor), a)
    assert_product(factor, half, b)
    assert_product(adjoint(factor), solution, half)
    assert np.isnan(failed[..., -1, 0]).all()


@pytest.mark.parametrize(("shape", "dtype"), RECTANGLES)
def test_lu_chooses_lapacks_pivots(shape, dtype):
    a = matrices(*shape, dtype=dtype)
    packed, pivots, permutation = on_the_device(lax.linalg.lu, a)
    assert_matches(pivots, run(lax.linalg.lu, a, platform="cpu")[1])
    count = min(shape[-2:])
    lower = np.tril(packed[..., :count], -1) + np.eye(shape[-2], count)
    assert_product(
        lower, np.triu(packed[..., :count, :]), np.take_along_axis(a, permutation[..., None], -2)
    )


def test_lu_of_a_singular_matrix():
    a = whole(70, 70)
    a[:, 3] = a[:, 40] = 0
    packed = on_the_device(lax.linalg.lu, a)[0]
    assert np.isfinite(packed).all()
    assert packed[3, 3] == packed[40, 40] == 0


@pytest.mark.parametrize(("shape", "dtype"), RECTANGLES)
def test_qr_has_lapacks_signs(shape, dtype):
    a = matrices(*shape, dtype=dtype)
    q, r = on_the_device(jnp.linalg.qr, a)
    assert_product(q, r, a)
    assert_product(adjoint(q), q, np.eye(q.shape[-1]))
    first = r.reshape(-1, *r.shape[-2:])[0]
    want = scipy.linalg.qr(a.reshape(-1, *shape[-2:])[0], mode="economic")[1]
    assert np.array_equal(np.sign(np.diag(first).real), np.sign(np.diag(want).real))
