import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from sycl.tests.routines import check, of_type, routines_in
from tests.python.ops import checks
from tests.python.ops.checks import REORDERED, normal, whole, with_gradient

FORMS = [
    "mk,kn->mn",
    "km,kn->mn",
    "mk,nk->mn",
    "bkm,bnk->bmn",
    "bmk,bkn->bnm",
    "mbk,nkb->bmn",
    "kmj,jkn->mn",
    "bmk,kn->bmn",
    "mk,k->m",
]
SIZES = dict(b=3, m=5, n=7, k=11, j=2)


def operands_of(form, dtype):
    sides = form.split("->")[0].split(",")
    return [of_type(dtype, whole, *map(SIZES.get, s), seed=i) for i, s in enumerate(sides)]


@pytest.mark.parametrize(("dtype", "routine"), [("float32", "matmul"), ("complex64", "gemm")])
@pytest.mark.parametrize("form", FORMS)
def test_every_order_of_dimensions(form, dtype, routine):
    check(routine, lambda a, b: jnp.einsum(form, a, b), *operands_of(form, dtype))


@pytest.mark.parametrize("form", ["mk,kn->mn", "bkm,bnk->bmn"])
@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("float16", None),
        ("bfloat16", None),
        ("float16", "float32"),
        ("bfloat16", "float32"),
        ("float64", None),
        ("complex128", None),
    ],
)
def test_every_type(form, dtype, result):
    def product(a, b):
        return jnp.einsum(form, a, b, preferred_element_type=result)

    operands = operands_of(form, dtype)
    # Which library takes these depends on the processor.
    assert routines_in(product, *operands) in ({"matmul"}, {"gemm"})
    checks.check(product, *operands)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_summed_in_float32(dtype):
    ones = np.ones((8, 4096), dtype)
    assert routines_in(jnp.inner, ones, ones)
    np.testing.assert_array_equal(checks.run(jnp.inner, ones, ones).astype(np.float32), 4096)


def test_what_no_library_takes_stays_with_our_kernels():
    check("", jnp.dot, whole(9, 9, dtype="int32"), whole(9, 9, dtype="int32"))
    check("", jnp.dot, whole(9, 0), whole(0, 9))


def test_products_in_loops_and_branches():
    def power(x):
        def step(i, y):
            return lax.cond(i % 2 == 0, lambda: y @ x, lambda: x.T @ y) / 8

        return lax.fori_loop(0, 5, step, x)

    check("matmul", power, normal(40, 40), tolerance=REORDERED)


def test_a_donated_operand_is_not_overwritten_early():
    x = whole(70, 70)
    np.testing.assert_array_equal(jax.jit(lambda x: x @ x, donate_argnums=0)(jnp.array(x)), x @ x)


BOTH_GRADIENTS = "convolution weights_gradient"
CONVOLUTIONS = {
    "same": (BOTH_GRADIENTS, (2, 9, 9, 4), (3, 3, 4, 6), {}),
    "valid": (BOTH_GRADIENTS, (2, 9, 8, 4), (3, 2, 4, 6), dict(padding="VALID")),
    "strided": (
        f"{BOTH_GRADIENTS} deconvolution",
        (2, 12, 11, 4),
        (3, 3, 4, 6),
        dict(strides=(2, 2)),
    ),
    "stride with a rest": (
        f"{BOTH_GRADIENTS} deconvolution",
        (2, 16, 15, 4),
        (2, 3, 4, 6),
        dict(strides=(3, 2), padding="VALID"),
    ),
    "dilated": (BOTH_GRADIENTS, (2, 11, 11, 4), (3, 3, 4, 6), dict(rhs_dilation=(2, 3))),
    "groups": (BOTH_GRADIENTS, (2, 9, 9, 6), (3, 3, 2, 12), dict(feature_group_count=3)),
    "strided groups": (
        f"{BOTH_GRADIENTS} deconvolution",
        (2, 10, 10, 6),
        (3, 3, 3, 4),
        dict(feature_group_count=2, strides=(2, 2)),
    ),
    "depthwise": (BOTH_GRADIENTS, (2, 9, 9, 8), (3, 3, 1, 8), dict(feature_group_count=8)),
    "channels first": (
        BOTH_GRADIENTS,
        (2, 4, 9, 8),
        (6, 4, 3, 2),
        dict(dimension_numbers=("NCHW", "OIHW", "NCHW")),
    ),
    "one dimension": (
        BOTH_GRADIENTS,
        (2, 20, 4),
        (5, 4, 6),
        dict(dimension_numbers=("NWC", "WIO", "NWC")),
    ),
    "three dimensions": (
        BOTH_GRADIENTS,
        (2, 5, 6, 7, 4),
        (2, 3, 2, 4, 6),
        dict(dimension_numbers=("NDHWC", "DHWIO", "NDHWC")),
    ),
}


def convolve(x, w, strides=None, padding="SAME", **options):
    options.setdefault("dimension_numbers", ("NHWC", "HWIO", "NHWC"))
    return lax.conv_general_dilated(x, w, strides or (1,) * (x.ndim - 2), padding, **options)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_and_their_gradients(name):
    routines, image, kernel, options = CONVOLUTIONS[name]
    fn = with_gradient(lambda x, w: convolve(x, w, **options))
    check(routines, fn, whole(*image), whole(*kernel))


@pytest.mark.parametrize(
    "options",
    [
        dict(padding=[(-1, 1), (1, 1)]),
        dict(padding=[(1, 1), (1, 1)], lhs_dilation=(2, 2), strides=(3, 1)),
    ],
)
def test_convolutions_that_onednn_cannot_express_stay(options):
    check("", lambda x, w: convolve(x, w, **options), whole(2, 9, 9, 4), whole(3, 3, 4, 6))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64"])
def test_convolutions_of_other_types_are_right_whoever_takes_them(dtype):
    image, kernel = of_type(dtype, whole, 1, 5, 5, 2), of_type(dtype, whole, 2, 2, 2, 3)
    checks.check(with_gradient(convolve), image, kernel)
