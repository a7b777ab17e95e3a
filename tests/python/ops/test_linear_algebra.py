import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.scipy import linalg
from jaxlib import lapack

from tests.python.ops import checks
from tests.python.ops.checks import assert_matches, check, integers, normal, run, with_gradient
from tools.compare import Tolerance

FACTORIZED = Tolerance(of_largest=100)

# Generated code, and LAPACK.
SHAPES = [(19, 5, 5), (2, 40, 40)]


def matrices(shape, dtype="float32"):
    """Well conditioned, with rows in an order that needs pivoting."""
    a = normal(*shape) + (1j * normal(*shape, seed=1) if dtype == "complex64" else 0)
    return (a + 3 * shape[-1] ** 0.5 * np.eye(*shape[-2:])[::-1]).astype(dtype)


def eigh_up_to_signs(a):
    ramp = np.arange(a.shape[-1]).astype(a.dtype)
    # The values stay apart, and small: JAX's gradient relies on 1 + w - w being 1.
    values, vectors = jnp.linalg.eigh(a / 30 + np.diag(ramp))
    return (vectors * (values + ramp)[..., None, :]) @ vectors.conj().mT


FUNCTIONS = {
    "cholesky": lambda a: jnp.linalg.cholesky(a @ a.conj().mT),
    "solve": lambda a: jnp.linalg.solve(a, a[..., :3] + 1),
    "triangular solve": lambda a: lax.linalg.triangular_solve(a[..., ::-1, :], a, transpose_a=True),
    "qr": lambda a: jnp.concatenate(jnp.linalg.qr(a), -1),
    "eigh": eigh_up_to_signs,
    "svd": lambda a: jnp.linalg.svd(a, compute_uv=False),
}


@pytest.mark.parametrize(
    ("shape", "dtype"), [*((s, "float32") for s in SHAPES), (SHAPES[0], "complex64")]
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_factorization_and_its_gradient(name, shape, dtype):
    check(with_gradient(FUNCTIONS[name]), matrices(shape, dtype), tolerance=FACTORIZED)


@pytest.mark.parametrize("shape", [(3, 4, 7), (7, 4), (21, 5, 3), (1, 1), (2, 0, 0)])
def test_lu_pivots_as_lapack_does(shape):
    x = normal(*shape)
    z = np.complex64(x + 1j * normal(*shape, seed=1))
    check(lambda x, z: (lax.linalg.lu(x), lax.linalg.lu(z)), x, z, tolerance=FACTORIZED)


@pytest.mark.parametrize("layout", [(0, 2, 1), (0, 1, 2)])
def test_a_direct_call_of_lapack_gives_all_that_lapack_does(layout):
    lapack.prepare_lapack_call("potrf_ffi", np.float32)

    def call(name, *others):
        results = [a, *others, np.zeros(2, np.int32)]
        layouts = [layout] + [None] * (len(results) - 1)
        return jax.ffi.ffi_call(name, results, input_layouts=[layout], output_layouts=layouts)

    def factorize(a):
        factor, info = call("lapack_spotrf_ffi")(a, uplo=np.uint8(ord("U")))
        return factor[0], info, call("lapack_sgetrf_ffi", np.zeros((2, 3), np.int32))(a)

    a = np.float32([[[4, 2, 1], [1, 5, 2], [0, 1, 6]], [[1, 2, 3], [2, 4, 6], [0, 0, 1]]])
    check(factorize, a, tolerance=FACTORIZED)


def test_an_export_of_any_size_gives_the_same_eigenvectors():
    a = matrices((3, 4, 4))
    signature = jax.ShapeDtypeStruct(export.symbolic_shape("b, n, n"), a.dtype)
    vectors = jax.jit(lambda a: jnp.linalg.eigh(a)[1])
    exported = export.export(vectors, platforms=[checks.PLATFORM])(signature)
    assert_matches(run(exported.call, a), run(vectors, a))


def test_singular_and_indefinite_matrices():
    def factorize(singular, indefinite):
        return lax.linalg.lu(singular), jnp.linalg.det(singular), jnp.linalg.cholesky(indefinite)

    singular = np.float32([[0, 1, 2, 3], [0, 2, 4, 6], [0, 0, 0, 0], [0, 4, 1, 1]])
    check(
        factorize, singular, np.float32([[[1, 2], [2, 1]], [[4, 2], [2, 2]]]), tolerance=FACTORIZED
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_half_precision_is_refused_at_every_size(shape):
    with pytest.raises((NotImplementedError, TypeError), match="dtype float16"):
        run(jnp.linalg.qr, matrices(shape, "float16"))


def test_routines_that_only_lapack_has():
    def factorize(a):
        tridiagonal = lax.linalg.tridiagonal(a + a.T)
        pivoted = linalg.qr(a, pivoting=True)
        return jnp.linalg.eig(a), linalg.schur(a), linalg.hessenberg(a), tridiagonal, pivoted

    check(factorize, normal(6, 6), tolerance=FACTORIZED)


@pytest.mark.sample
def test_small_batched_solves_in_a_loop_stay_on_the_device():
    def simulate(a, b):
        def step(x, _):
            return jax.vmap(jnp.linalg.solve)(a, x + b), None

        return lax.scan(step, b, length=5)[0]

    a, b = matrices((33, 6, 6)), normal(33, 6)
    check(simulate, a, b, tolerance=FACTORIZED)
    with jax.default_device(jax.devices(checks.PLATFORM)[0]):
        text = jax.jit(simulate).lower(a, b).compile().as_text()
    assert not re.search(r'custom_call_target="(?!jaxe\.(lu_panel|solve_))', text)


def test_tridiagonal_solve():
    lower, upper, b = normal(9, seed=1), normal(9, seed=2), normal(9, 2)
    lower[0] = upper[-1] = 0
    diagonal = normal(9) + 5
    matrix = np.diag(lower[1:], -1) + np.diag(diagonal) + np.diag(upper[:-1], 1)
    got = run(lax.linalg.tridiagonal_solve, lower, diagonal, upper, b)
    assert_matches(got, np.linalg.solve(matrix, b), FACTORIZED)


def test_pivots_that_are_negative_or_out_of_range_act_as_indices_do():
    check(lambda swaps: lax.linalg.lu_pivots_to_permutation(swaps, 8), integers(-12, 12, 40, 5))
