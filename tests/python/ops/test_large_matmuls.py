"""Matmuls and convolutions large enough for each way that a GPU has to feed its tiles."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import assert_matches, check, normal, run, whole, with_gradient
from tools.compare import Tolerance


def exact(a, b, dtype):
    return np.matmul(a.astype(np.float64), b.astype(np.float64)).astype(dtype)


def assert_product(a, b, transposed="", result="float32", **options):
    def multiply(x, y):
        x, y = (x.mT if "a" in transposed else x), (y.mT if "b" in transposed else y)
        return jnp.matmul(x, y, preferred_element_type=result, **options)

    stored = [
        x.mT.copy() if name in transposed else x for name, x in zip("ab", (a, b), strict=True)
    ]
    assert_matches(run(multiply, *stored), exact(a, b, result))


@pytest.mark.parametrize("transposed", [pytest.param("", marks=pytest.mark.sample), "a", "b", "ab"])
@pytest.mark.parametrize(("dtype", "result"), [("bfloat16", "float32"), ("int8", "int32")])
def test_each_orientation_with_short_last_tiles(dtype, result, transposed):
    a, b = whole(2, 208, 176, dtype=dtype), whole(2, 176, 272, dtype=dtype)
    assert_product(a, b, transposed, result)


@pytest.mark.parametrize("transposed", ["", "ab"])
@pytest.mark.parametrize(
    ("m", "k", "n", "dtype"),
    [
        (203, 171, 277, "bfloat16"),
        (203, 171, 277, "int8"),
        (1025, 259, 1027, "float16"),
        (3, 1000, 2002, "bfloat16"),
        (2002, 1000, 3, "bfloat16"),
        (24, 30_001, 40, "bfloat16"),
    ],
)
def test_odd_and_thin_sizes(m, k, n, dtype, transposed):
    result = "int32" if dtype == "int8" else "float32"
    assert_product(whole(m, k, dtype=dtype), whole(k, n, dtype=dtype), transposed, result)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("uint8", "int8", "int32"),
        ("int4", "int4", "int32"),
        ("int8", "int8", "int16"),
        ("float8_e4m3fn", "float8_e5m2", "float32"),
        ("float64", "float64", "float64"),
    ],
)
def test_other_types(left, right, result):
    a = (whole(160, 192, dtype="uint8") * 60) if left == "uint8" else whole(160, 192, dtype=left)
    b = whole(192, 144, dtype=right)
    got = run(lambda a, b: lax.dot(a, b, preferred_element_type=result), a, b)
    assert_matches(got, exact(a, b, result))


def test_what_lies_beyond_k_adds_nothing():
    a, b = whole(160, 192, dtype="bfloat16"), whole(192, 160, dtype="bfloat16")
    a[:, 170:], b[170:] = np.nan, np.inf
    got = run(lambda a, b: jnp.dot(a[:, :170], b[:170], preferred_element_type="float32"), a, b)
    assert_matches(got, exact(a[:, :170], b[:170], "float32"))


@pytest.mark.parametrize("precision", ["high", lax.DotAlgorithmPreset.TF32_TF32_F32])
def test_less_precision_keeps_ten_bits_without_a_bias(precision):
    a, b = abs(normal(160, 192)), abs(normal(192, 144))
    want = exact(a, b, "float32")
    error = (run(lambda a, b: jnp.dot(a, b, precision=precision), a, b) - want) / want
    assert abs(error).max() < 2**-11
    assert abs(error.mean()) < 2**-16


@pytest.mark.parametrize("precision", [None, "highest"])
def test_float32_is_float32_unless_less_is_asked_for(precision):
    a, b = normal(160, 192), normal(192, 144)
    got = run(lambda a, b: jnp.dot(a, b, precision=precision), a, b)
    assert_matches(got, exact(a, b, "float32"), Tolerance(of_largest=16))


def test_layers_that_a_loop_takes_from_a_stack_with_work_before_and_after():
    def layers(x, weights, codes, bias):
        def layer(total, stacked):
            dense = jnp.dot(x, stacked[0], preferred_element_type="float32")
            quantized = jnp.dot(x, stacked[1].astype(x.dtype) * 2, preferred_element_type="float32")
            return total + jax.nn.relu(dense + bias).T + quantized.T, None

        return lax.scan(layer, jnp.zeros((160, 96)), (weights, codes))[0]

    x, weights = whole(96, 128, dtype="bfloat16"), whole(3, 128, 160, dtype="bfloat16")
    codes, bias = whole(3, 128, 160, dtype="int8", seed=1), whole(160)
    want = np.maximum(exact(x, weights, "float32") + bias, 0) + 2 * exact(x, codes, "float32")
    assert_matches(run(layers, x, weights, codes, bias), want.sum(0).T)


CONVOLUTIONS = {
    "strided": ((4, 19, 18, 32), (3, 3, 32, 48), "NHWC", "HWIO", dict(window_strides=(2, 2))),
    "dilated groups": (
        (4, 14, 14, 48),
        (3, 3, 24, 64),
        "NHWC",
        "HWIO",
        dict(window_strides=(1, 1), rhs_dilation=(2, 2), feature_group_count=2),
    ),
    "channels first": (
        (4, 24, 14, 13),
        (40, 24, 3, 3),
        "NCHW",
        "OIHW",
        dict(window_strides=(1, 1)),
    ),
    "three channels": ((2, 3, 40, 40), (32, 3, 7, 7), "NCHW", "OIHW", dict(window_strides=(2, 2))),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution_and_its_gradients(name):
    image, kernel, layout, kernel_layout, options = CONVOLUTIONS[name]

    def convolve(x, w):
        numbers = (layout, kernel_layout, layout)
        return lax.conv_general_dilated(x, w, padding="SAME", dimension_numbers=numbers, **options)

    check(
        with_gradient(convolve), whole(*image, dtype="bfloat16"), whole(*kernel, dtype="bfloat16")
    )
