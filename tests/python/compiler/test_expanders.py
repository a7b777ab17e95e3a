"""Ops that the compiler builds from simpler ones, run on the device and checked in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import assert_matches, check, normal, run, whole
from tools.compare import Tolerance

ACCURATE = Tolerance(of_largest=16)
ROTATED_OFTEN = Tolerance(of_largest=128)


def matrices(*shape, dtype="float32", seed=0):
    real = normal(*shape, dtype="float64", seed=seed)
    return (real + 1j * normal(*shape, seed=seed + 9) if "complex" in dtype else real).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def wide(a):
    return a.astype(np.promote_types(a.dtype, "float64"))


def positive_definite(*shape, dtype="float32"):
    a = wide(matrices(*shape, dtype=dtype))
    return (a @ adjoint(a) / shape[-1] + np.eye(shape[-1])).astype(dtype)


def assert_close(got, want, tolerance=ACCURATE):
    assert_matches(got, np.asarray(want).astype(got.dtype), tolerance)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1), "float32"),
        ((2, 9, 6, 6), "float64"),
        ((2, 40, 40), "complex64"),
        ((150, 150), "float32"),
    ],
)
def test_cholesky_reads_only_the_lower_triangle(shape, dtype):
    a = positive_definite(*shape, dtype=dtype)
    spoilt = np.where(np.tri(shape[-1], dtype=bool), a, np.nan).astype(dtype)
    got = run(lambda x: lax.linalg.cholesky(x, symmetrize_input=False), spoilt)
    assert_close(got, np.linalg.cholesky(wide(a)))


def test_cholesky_of_indefinite_matrix_is_nan_and_spares_the_others():
    check(
        jnp.linalg.cholesky,
        np.array([[[4, 2], [2, 5]], [[1, 1], [1, 1]], [[1, 2], [2, 1]]], "float32"),
    )


@pytest.mark.parametrize(
    ("size", "dtype", "left", "lower", "transposed", "unit"),
    [
        (5, "complex64", True, True, True, False),
        (5, "float32", False, False, False, True),
        (40, "complex64", False, True, True, True),
        (140, "float32", True, False, False, False),
        (140, "float32", True, True, False, False),
    ],
)
def test_triangular_solve_reads_only_its_triangle(size, dtype, left, lower, transposed, unit):
    a = (matrices(2, size, size, dtype=dtype) / size + 2 * np.eye(size)).astype(dtype)
    b = matrices(2, *((size, 17) if left else (17, size)), dtype=dtype, seed=1)
    inside = np.tri(size, k=-unit, dtype=bool)
    inside = inside if lower else inside.T
    options = {
        "left_side": left,
        "lower": lower,
        "transpose_a": transposed,
        "conjugate_a": transposed,
        "unit_diagonal": unit,
    }
    got = run(
        lambda a, b: lax.linalg.triangular_solve(a, b, **options),
        np.where(inside, a, np.nan).astype(dtype),
        b,
    )
    triangle = np.where(inside, wide(a), unit * np.eye(size))
    inverse = np.linalg.inv(adjoint(triangle) if transposed else triangle)
    assert_close(got, inverse @ b if left else b @ inverse)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 5, 3), "complex64"), ((3, 6), "float32"), ((50, 37), "float32")]
)
def test_qr_has_the_signs_of_lapack(shape, dtype):
    a = matrices(*shape, dtype=dtype)
    for got, want in zip(run(jnp.linalg.qr, a), np.linalg.qr(wide(a)), strict=True):
        assert_close(got, want, ROTATED_OFTEN)


def test_qr_survives_zero_columns_and_extreme_scales():
    a = normal(3, 4, 3) * np.array([1e-30, 1, 1e30], "float32")[:, None, None]
    a[1, :, 0] = 0
    q, r = run(jnp.linalg.qr, a)
    for i in range(3):
        assert_close(q[i] @ r[i], a[i])
        assert_close(q[i].T @ q[i], np.eye(3))


def jacobi(a):
    results = (
        jax.ShapeDtypeStruct(a.shape, a.dtype),
        jax.ShapeDtypeStruct(a.shape[:-1], a.real.dtype),
    )
    return jax.ffi.ffi_call(
        "Eigh", results, custom_call_api_version=1, legacy_backend_config="1,1"
    )(a)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2, 1, 1), "float32"), ((9, 5, 5), "complex64"), ((2, 24, 24), "float64")]
)
def test_eigh(shape, dtype):
    a = positive_definite(*shape, dtype=dtype) - 2 * np.eye(shape[-1], dtype=dtype)
    a[0] = 1  # all eigenvalues but one are equal
    vectors, values = run(jacobi, np.tril(a))
    assert_close(values, np.linalg.eigvalsh(wide(a)), ROTATED_OFTEN)
    assert_close(vectors * values[..., None, :] @ adjoint(vectors), a, ROTATED_OFTEN)
    assert_close(
        adjoint(vectors) @ vectors, np.broadcast_to(np.eye(shape[-1]), shape), ROTATED_OFTEN
    )


def test_eigh_ignores_the_imaginary_parts_of_the_diagonal():
    a = positive_definite(4, 3, 3, dtype="complex64")
    _, values = run(jacobi, a + np.diag(np.array([5j, -4j, 2j], "complex64")))
    assert_close(values, np.linalg.eigvalsh(wide(a)), ROTATED_OFTEN)


@pytest.mark.parametrize("a", [[[2e38, 1e38], [1e38, -2e38]], [[1e-37, 2e-38], [2e-38, 1.05e-37]]])
def test_eigh_near_the_ends_of_the_range(a):
    a = np.array([a], "float32")
    _, values = run(jacobi, a)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(wide(a)), rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "rank", "dtype"),
    [
        ((3, 1), 1, "complex64"),
        ((17, 90), 1, "complex64"),
        ((2, 131), 1, "complex128"),
        ((2, 6, 5, 4), 3, "complex64"),
        ((3**11,), 1, "complex64"),
    ],
)
def test_fft(shape, rank, dtype):
    def transforms(xp, x):
        lengths, axes = shape[-rank:], range(-rank, 0)
        spectrum = xp.fft.rfftn(x.real, axes=axes)
        return xp.fft.ifftn(x, axes=axes), spectrum, xp.fft.irfftn(spectrum, lengths, axes)

    x = matrices(*shape, dtype=dtype)
    for got, want in zip(
        run(lambda x: transforms(jnp, x), x), transforms(np, wide(x)), strict=True
    ):
        assert_close(got, want)


@pytest.mark.parametrize("ragged", ["rows", "terms", "batched rows"])
def test_ragged_dot(ragged):
    sizes = np.array([2, 0, 3], "int32")
    numbers, lhs, rhs, sizes = {
        "rows": (((([1], [1]), ([], [])), [0], [0]), (6, 4), (3, 4, 2), sizes),
        "terms": (((([1], [0]), ([], [])), [1], []), (4, 6), (6, 2), sizes),
        "batched rows": (
            ((([2], [2]), ([0], [1])), [1], [0]),
            (2, 6, 4),
            (3, 2, 4, 5),
            np.stack([sizes, sizes[::-1]]),
        ),
    }[ragged]
    numbers = lax.RaggedDotDimensionNumbers(*numbers)
    check(lambda *arrays: lax.ragged_dot_general(*arrays, numbers), whole(*lhs), whole(*rhs), sizes)


def test_dot_algorithm_rounds_its_operands():
    a, b = normal(5, 7), normal(7, 3)
    got = run(lambda a, b: jnp.dot(a, b, precision=lax.DotAlgorithmPreset.BF16_BF16_F32), a, b)
    assert_close(
        got, a.astype(jnp.bfloat16).astype("float64") @ b.astype(jnp.bfloat16).astype("float64")
    )


def test_stateful_rng_is_uniform_and_never_repeats():
    def draw(low):
        return lax.rng_uniform(low, low + 2, (4000,)), lax.rng_uniform(low, low + 2, (4000,))

    draws = [*run(draw, np.float32(1)), *run(draw, np.float32(1))]
    assert len({draw.tobytes() for draw in draws}) == 4
    for draw in draws:
        counts = np.histogram(draw, 4, (1, 3))[0]
        assert counts.sum() == 4000
        assert np.abs(counts - 1000).max() < 200
