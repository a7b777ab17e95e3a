"""Batches of small Hermitian matrices, judged in float64 by what defines their eigenpairs."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import assert_matches, normal, run


def hermitian(count, side, dtype):
    a = normal(count, side, side, dtype="float64")
    if "complex" in dtype:
        a = a + 1j * normal(count, side, side, seed=1)
    return (a + a.conj().mT).astype(dtype)


def assert_diagonalizes(a, vectors, values):
    limit = 8 * a.shape[-1] ** 0.5 * np.finfo(a.dtype).eps
    a, vectors, values = a.astype(complex), vectors.astype(complex), values.astype(float)
    size = np.linalg.norm(a, 2, axis=(1, 2))[:, None]
    assert (abs(values - np.linalg.eigvalsh(a)) <= limit * size).all()
    assert (abs(a @ vectors - vectors * values[:, None]) <= limit * size[..., None]).all()
    assert abs(vectors.conj().mT @ vectors - np.eye(a.shape[-1])).max() <= limit


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "complex64", "float64", "complex128"])
@pytest.mark.parametrize(("count", "side"), [(2, 1), (9, 2), (33, 3), (5, 14), (11, 32)])
def test_only_one_triangle_is_read(count, side, dtype, lower):
    a = hermitian(count, side, dtype)
    is_read = np.tri(side, dtype=bool)
    spoilt = np.where(is_read if lower else is_read.T, a, np.nan).astype(dtype)
    parts = run(lambda a: lax.linalg.eigh(a, lower=lower, symmetrize_input=False), spoilt)
    assert_diagonalizes(a, *parts)


def hard_matrices(side):
    plain = hermitian(1, side, "float64")[0]
    grades = 10.0 ** np.linspace(-9, 9, side)
    neighbours = np.eye(side, k=1) + np.eye(side, k=-1)
    return np.float32(
        [
            np.zeros((side, side)),
            np.eye(side),
            np.ones((side, side)),
            neighbours,
            neighbours + np.diag(abs(np.arange(side) - side // 2)),  # Wilkinson's close pairs
            np.eye(side) + 1e-7 * plain,
            np.diag(np.arange(side) % 2) + 1e-25 * plain,
            np.kron(np.eye(side // 3), plain[:3, :3]),
            plain * np.outer(grades, grades),
            plain * np.outer(grades, grades)[::-1, ::-1],
            plain * 1e36,
            plain * 1e-33,
        ]
    )


@pytest.mark.parametrize("side", [3, 12, 21])
def test_hard_matrices(side):
    a = hard_matrices(side)
    assert_diagonalizes(a, *run(lax.linalg.eigh, a))


def test_a_matrix_gets_the_same_bits_in_any_company():
    a = hard_matrices(12)
    vectors, values = run(lax.linalg.eigh, a)
    assert_matches(run(lax.linalg.eigh, a[[8, 3]]), (vectors[[8, 3]], values[[8, 3]]))
    assert_matches(run(jnp.linalg.eigvalsh, a), values)


def test_a_matrix_that_is_not_finite_spoils_only_itself():
    a = hermitian(4, 5, "float32")
    a[1, 3, 2], a[3, 0, 0] = np.nan, np.inf
    vectors, values = run(lax.linalg.eigh, a)
    assert np.isnan(values[1::2]).all()
    assert np.isnan(vectors[1::2]).all()
    assert_diagonalizes(a[::2], vectors[::2], values[::2])
