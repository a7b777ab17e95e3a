"""The accuracy of each math function and the treatment of denormals, as the manual states them."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from tests.python.ops.checks import (
    FLOATS,
    all_pairs,
    assert_matches,
    check_numpy,
    edge_values,
    normal,
    run,
)
from tests.python.processes import EMULATED_MEMORY
from tools.compare import IDENTICAL, Tolerance

MANUAL = Path(__file__).parents[3] / "docs/compatibility.md"

TRIGONOMETRIC = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
UNARY = {
    **{name: getattr(np, name) for name in ["exp", "expm1", "log", "log1p", "sqrt", "cbrt"]},
    **{name: getattr(np, name) for name in TRIGONOMETRIC},
    **{f"a{name}": getattr(np, f"arc{name}") for name in TRIGONOMETRIC},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: special.erf(x.astype(np.float64)),
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "pow": np.power,
    "atan2": np.arctan2,
}


def has_its_own_math():
    return jax.devices()[0].architecture != "cpu" and not EMULATED_MEMORY


def stated_ulps(dtype):
    """From the manual's table: functions, then bounds for 16, 32 and 64 bits, and for a GPU."""
    column = {2: 0, 4: 1, 8: 2}[np.dtype(dtype).itemsize]
    if column > 0 and has_its_own_math():
        column = 3
    rows = re.findall(r"^\| (`.*`)" + r" \| ([\d.]+)" * 4 + r" \|$", MANUAL.read_text(), re.M)
    return {
        name: float(ulps[column]) for names, *ulps in rows for name in re.findall(r"\w+", names)
    }


def inputs(dtype):
    """Every normal 16-bit float, or a spread over all exponents that is dense below 100."""
    info = jnp.finfo(dtype)
    if info.bits == 16:
        sizes = np.arange(2**15, dtype=np.uint16).view(dtype)
    else:
        spread = np.geomspace(info.tiny, info.max / 2, 20_000), np.geomspace(1e-3, 800, 20_000)
        sizes = np.concatenate([*spread, np.linspace(0, 4, 20_000)]).astype(dtype)
    with np.errstate(invalid="ignore"):
        sizes = sizes[sizes >= info.tiny]
    return np.concatenate([sizes, -sizes, edge_values(dtype)])


@np.errstate(all="ignore")
def worst_ulps(got, reference, *args):
    """Infinite for a wrong NaN, infinity or sign. Results too small to be normal may be zero."""
    info = jnp.finfo(got.dtype)
    want = reference(*(x.astype(np.float64).astype(np.longdouble) for x in args))
    rounded = want.astype(np.float64).astype(got.dtype).astype(np.float64)
    got = got.astype(np.float64)
    exponent = np.frexp(np.maximum(abs(want), float(info.tiny)))[1]
    errors = abs(got - want) / np.ldexp(np.longdouble(info.eps), exponent - 1)
    errors[np.isnan(errors)] = np.inf
    errors[(got == rounded) & np.isinf(got)] = 0
    if info.dtype != np.float16:
        errors[(got == 0) & (abs(want) <= float(info.tiny))] = 0
    errors[np.signbit(got) != np.signbit(want)] = np.inf
    errors[np.isnan(got) & np.isnan(want)] = 0
    worst = errors.argmax()
    return float(errors[worst]), [float(x[worst]) for x in args]


def assert_as_accurate_as_stated(references, *args):
    got = run(lambda *args: {name: getattr(lax, name)(*args) for name in references}, *args)
    bounds = stated_ulps(args[0].dtype)
    errors = {name: worst_ulps(got[name], references[name], *args) for name in references}
    assert {name: error for name, error in errors.items() if error[0] > bounds[name]} == {}


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_argument(dtype):
    assert_as_accurate_as_stated(UNARY, inputs(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_arguments(dtype):
    values = np.concatenate([edge_values(dtype), (10 * normal(200)).astype(dtype)])
    assert_as_accurate_as_stated(BINARY, *all_pairs(values))


def denormals(dtype):
    return (float(jnp.finfo(dtype).tiny) * np.tile([0.5, -0.25, 0.125], 7)).astype(dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_arithmetic_flushes_denormal_operands_and_results(dtype):
    x = denormals(dtype)
    normals, zeros = (x.astype(np.float64) * 8).astype(dtype), np.copysign(0, x).astype(dtype)
    got = run(lambda x, normals: (x * 8, normals / 8, x == 0), x, normals)
    is_kept = dtype == "float64" and has_its_own_math() and not got[2].any()
    assert_matches(got, (normals, x, x == 0) if is_kept else (zeros, zeros, zeros == 0), IDENTICAL)


def test_a_denormal_constant_survives_folding():
    check_numpy(lambda xp, x: xp.spacing(x), denormals("float32"), tolerance=IDENTICAL)


def test_float16_arithmetic_keeps_denormals():
    check_numpy(lambda _, x: (x * 8, x / 2, x == 0), denormals("float16"), tolerance=IDENTICAL)


@pytest.mark.parametrize("dtype", FLOATS)
def test_moving_a_denormal_keeps_it(dtype):
    def move(xp, x, mask):
        return x[::-1], xp.pad(x, 1), xp.where(mask, x, x[0]), -x, abs(x)

    check_numpy(move, denormals(dtype), np.arange(21) % 2 == 0, tolerance=IDENTICAL)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_on_every_side_of_their_cuts(dtype):
    parts = np.array([1e-6, 0.3, 0.9, 1.1, 2, 17])
    real, imaginary = all_pairs(np.concatenate([parts, -parts]))
    z = (real + 1j * imaginary).astype(dtype)
    names = [name for name in UNARY if name not in ("cbrt", "erf")]
    got = run(lambda z: {name: getattr(lax, name)(z) for name in names}, z)
    references = UNARY | {"expm1": special.expm1, "log1p": special.log1p}
    want = {name: references[name](z.astype(np.complex128)).astype(dtype) for name in names}
    assert_matches(got, want, Tolerance(of_element=8))


def test_complex_functions_of_an_angle_that_is_not_finite():
    def functions(xp, z, turned):
        return [(w.real, w.imag) for w in (xp.tanh(z), xp.tan(turned), xp.expm1(z))]

    sizes, angles = [1, 30, -30, -np.inf], [np.inf, -np.inf, np.nan]
    z = np.complex64([complex(size, angle) for size in sizes for angle in angles])
    turned = np.complex64([complex(angle, size) for size in sizes for angle in angles])
    check_numpy(functions, z, turned)
