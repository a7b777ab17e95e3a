import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, check_numpy, whole, with_gradient

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def case(image, kernel, strides=(1, 1), padding="SAME", layout=CHANNELS_LAST, **options):
    def convolve(x, w):
        return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=layout, **options)

    return convolve, image, kernel


CASES = {
    "plain": case((2, 7, 9, 3), (3, 3, 3, 5)),
    "pointwise": case((3, 5, 5, 19), (1, 1, 19, 33), (2, 2)),
    "valid, even kernel": case((1, 9, 8, 4), (2, 4, 4, 16), (2, 3), "VALID"),
    "kernel beyond the image": case((2, 2, 3, 2), (5, 5, 2, 3)),
    "threaded": case((5, 29, 31, 17), (3, 3, 17, 35), (2, 1)),
    "uneven and negative padding": case((2, 9, 9, 3), (3, 2, 3, 4), padding=[(-1, 3), (4, -2)]),
    "dilated": case((2, 11, 12, 3), (3, 3, 3, 9), rhs_dilation=(2, 3)),
    "transposed": case((2, 5, 4, 6), (3, 4, 6, 7), padding=[(2, 1), (1, 3)], lhs_dilation=(2, 3)),
    "grouped": case((2, 6, 7, 6), (3, 3, 2, 15), feature_group_count=3),
    "depthwise": case((3, 17, 15, 21), (3, 3, 1, 21), (2, 2), feature_group_count=21),
    "depthwise, prime width": case((2, 5, 19, 24), (3, 3, 1, 24), feature_group_count=24),
    "depthwise, large": case((2, 23, 20, 44), (3, 3, 1, 44), feature_group_count=44),
    "depthwise, wide window": case((2, 14, 14, 400), (7, 7, 1, 400), feature_group_count=400),
    "depthwise, strided": case((1, 37, 37, 40), (5, 5, 1, 40), (2, 2), feature_group_count=40),
    "depthwise, dilated and cropped": case(
        (1, 19, 27, 33),
        (3, 5, 1, 33),
        (1, 1),
        [(2, -1), (-1, 6)],
        rhs_dilation=(2, 2),
        feature_group_count=33,
    ),
    "depthwise, channels first": case(
        (2, 9, 33, 35), (9, 1, 3, 3), layout=("NCHW", "OIHW", "NCHW"), feature_group_count=9
    ),
    "blur": case((1, 1, 131, 141), (1, 1, 9, 9), layout=("NCHW", "OIHW", "NCHW")),
    "depthwise, multiplied": case((2, 6, 5, 4), (2, 3, 1, 12), feature_group_count=4),
    "batch groups": case((6, 5, 5, 2), (2, 2, 2, 9), batch_group_count=3),
    "channels first": case((2, 5, 13, 19), (7, 5, 3, 3), layout=("NCHW", "OIHW", "NCHW")),
    "shuffled layout": case((6, 3, 7, 2), (5, 2, 3, 3), layout=("HCWN", "OWIH", "CWNH")),
    "one dimension": case((2, 101, 3), (7, 3, 10), (3,), layout=("NWC", "WIO", "NWC")),
    "three dimensions": case((2, 2, 5, 6, 7), (3, 2, 2, 3, 2), (1, 2, 1), layout=None),
    "no dimensions": case((5, 7), (9, 7), (), layout=None),
}
SAMPLED = {"plain", "depthwise"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.sample] * (name in SAMPLED)) for name in CASES]
)
def test_convolution_and_its_gradients(name):
    convolve, image, kernel = CASES[name]
    check(with_gradient(convolve), whole(*image), whole(*kernel, seed=1))


@pytest.mark.parametrize("dtype", ["int32", "float16", "bfloat16", "float64", "complex64"])
@pytest.mark.parametrize("name", ["plain", "depthwise, large"])
def test_other_types(name, dtype):
    convolve, image, kernel = CASES[name]
    check(convolve, whole(*image, dtype=dtype), whole(*kernel, dtype=dtype))


@pytest.mark.parametrize("name", ["plain", "depthwise, large"])
def test_work_fused_before_and_after(name):
    convolve, image, kernel = CASES[name]

    def block(x, w, bias):
        return lax.max(convolve(x + 1, w[::-1]) + bias, np.float32(0))

    check(block, whole(*image), whole(*kernel), whole(kernel[-1]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_signal_convolution(mode):
    check_numpy(lambda xp, x, w: xp.convolve(x, w, mode), whole(20_011), whole(31))
