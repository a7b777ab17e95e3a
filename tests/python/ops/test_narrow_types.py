"""Types of a byte or less, over all of their values, against ml_dtypes."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import all_pairs, assert_matches, check_numpy, run
from tools.compare import IDENTICAL

FLOATS = [name for name in dir(jnp) if name.startswith(("float8_", "float4_"))]
INTEGERS = ["int2", "uint2", "int4", "uint4"]


def every_value(dtype):
    bits = (ml_dtypes.finfo if "float" in dtype else ml_dtypes.iinfo)(dtype).bits
    values = np.arange(2**bits, dtype=np.uint8).view(dtype)
    return values[1:] if dtype == "float8_e8m0fnu" else values  # whose least is an f32 denormal


@pytest.mark.sample
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_convert_and_round_as_in_ml_dtypes(dtype):
    every = every_value(dtype)
    finite = np.unique(every.astype(np.float32)[np.isfinite(every.astype(np.float32))])
    ties = finite[:-1] / 2 + finite[1:] / 2
    ties = ties[abs(ties) > 1e-30]
    around = [np.nextafter(ties, direction) for direction in np.float32([-np.inf, np.inf])]
    wide = np.concatenate(
        [finite, ties, *around, np.float32([1e6, -1e6, np.inf, -np.inf, -0.0, -1e-30, -1])]
    )

    def convert(_, x, y):
        return x.astype("float32"), y.astype(dtype), x[::-1]

    check_numpy(convert, every, wide, tolerance=IDENTICAL)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_table_of_every_value_is_a_constant(dtype):
    table = every_value(dtype)
    places = np.arange(len(table), dtype="int32")[::-1]
    check_numpy(lambda xp, at: xp.asarray(table)[at], places, tolerance=IDENTICAL)


@pytest.mark.parametrize("dtype", [name for name in FLOATS if "e8m0" not in name])
def test_float_arithmetic_rounds_once(dtype):
    x, y = all_pairs(every_value(dtype))
    got = run(lambda x, y: (x + y, x * y, x < y, lax.max(x, y)), x, y)
    with np.errstate(all="ignore"):
        a, b = x.astype(np.float32), y.astype(np.float32)
        want = (a + b).astype(dtype), (a * b).astype(dtype), a < b, np.maximum(a, b).astype(dtype)
    assert_matches(got, want)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    x, y = all_pairs(every_value(dtype))
    got = run(lambda x, y: (lax.add(x, y), lax.mul(x, y), lax.lt(x, y), x.astype("int32")), x, y)
    a, b = x.astype(np.int32), y.astype(np.int32)
    assert_matches(got, ((a + b).astype(dtype), (a * b).astype(dtype), a < b, a))
