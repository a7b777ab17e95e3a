"""Matrices are above 16 x 16, which JAX's lowering keeps for generated code."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from sycl.tests.routines import check, of_type
from tests.python.ops.checks import normal
from tools.compare import Tolerance

# Each element of a factor is the end of a chain of about as many roundings as the matrix has rows.
FACTORED = Tolerance(of_largest=100)
CASES = pytest.mark.parametrize(
    ("dtype", "batch"),
    [
        ("float32", ()),
        ("float32", (2, 3)),
        ("complex64", ()),
        ("complex64", (2,)),
        ("float64", (2,)),
        ("complex128", ()),
    ],
)
RECTANGLES = pytest.mark.parametrize("shape", [(30, 20), (20, 30)])


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def definite(dtype, *batch):
    x = of_type(dtype, normal, *batch, 24, 24)
    return x @ adjoint(x) + 24 * np.eye(24, dtype=dtype)


@CASES
def test_cholesky(dtype, batch):
    check("potrf", jnp.linalg.cholesky, definite(dtype, *batch), tolerance=FACTORED)


@CASES
@RECTANGLES
def test_lu(dtype, batch, shape):
    check("getrf", lax.linalg.lu, of_type(dtype, normal, *batch, *shape), tolerance=FACTORED)


@CASES
@RECTANGLES
def test_qr(dtype, batch, shape):
    check("geqrf orgqr", jnp.linalg.qr, of_type(dtype, normal, *batch, *shape), tolerance=FACTORED)


@CASES
@pytest.mark.parametrize("lower", [False, True])
def test_eigh(dtype, batch, lower):
    def values_and_matrix(x):
        v, w = lax.linalg.eigh(x, lower=lower, symmetrize_input=False)
        return w, ((v * w[..., None, :])[..., None, :] * v.conj()[..., None, :, :]).sum(-1)

    x = definite(dtype, *batch)
    check("syevd", values_and_matrix, np.tril(x) if lower else np.triu(x), tolerance=FACTORED)


@CASES
@RECTANGLES
@pytest.mark.parametrize("full", [False, True])
def test_svd(dtype, batch, shape, full):
    def values_and_matrix(x):
        u, s, vt = jnp.linalg.svd(x, full_matrices=full)
        matrix = ((u[..., :20] * s[..., None, :])[..., None] * vt[..., None, :20, :]).sum(-2)
        lengths = (abs(u) ** 2).sum(-2), (abs(vt) ** 2).sum(-1)
        return s, matrix, lengths, jnp.linalg.svd(x, compute_uv=False)

    check("gesvd", values_and_matrix, of_type(dtype, normal, *batch, *shape), tolerance=FACTORED)


@CASES
def test_triangular_solves(dtype, batch):
    names = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")

    def every_form(a, b):
        return [
            lax.linalg.triangular_solve(
                a, b if flags[0] else b.swapaxes(-1, -2), **dict(zip(names, flags, strict=True))
            )
            for flags in itertools.product([False, True], repeat=len(names))
        ]

    a, b = definite(dtype, *batch) / 48, of_type(dtype, normal, *batch, 24, 5)
    check("trsm", every_form, a, b, tolerance=FACTORED)


@pytest.mark.parametrize("which", [0, slice(None)])
def test_only_a_matrix_that_is_not_definite_gives_nan(which):
    x = definite("float32", 4)
    x[[0, 2], 20, 20] = -1
    check("potrf", jnp.linalg.cholesky, x[which], tolerance=FACTORED)


@pytest.mark.parametrize("which", [1, slice(None)])
def test_a_singular_matrix_is_still_factored(which):
    x = normal(3, 24, 24)
    x[1, :, 7] = 0
    check("getrf", lax.linalg.lu, x[which], tolerance=FACTORED)


@pytest.mark.parametrize(
    ("routine", "fn"),
    [
        ("potrf", jnp.linalg.cholesky),
        ("syevd", jnp.linalg.eigvalsh),
        ("gesvd", jnp.linalg.svdvals),
    ],
)
def test_nan_spoils_only_its_own_matrix(routine, fn):
    x = definite("float32", 3)
    x[1, 5, 3] = x[1, 3, 5] = np.nan

    def others_and_verdict(x):  # LAPACKs differ in how far it spreads there
        result = fn(x)
        return result[::2], jnp.isnan(result[1]).any()

    check(routine, others_and_verdict, x, tolerance=FACTORED)
