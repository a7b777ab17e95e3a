"""Shapes that take the less usual paths of the kernel generators."""

import jax.numpy as jnp
import pytest
from jax import lax

from tests.python.ops.checks import check, whole


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int8", "bool"])
def test_transposes_through_squares(dtype):
    def turned(a, b):
        return a.T, a.T[3:, ::-1] != b.T[:-3], a.reshape(3, 23, 131).transpose(0, 2, 1)

    check(turned, whole(69, 131, dtype=dtype), whole(69, 131, dtype=dtype, seed=1))


@pytest.mark.sample
def test_a_matrix_beside_its_own_transpose():
    check(lambda a: a * 2 - a.T, whole(75, 75), donate_argnums=0)


@pytest.mark.parametrize("shape", [(2048, 1500), (1026, 3001)])
def test_matrix_vector_products_far_larger_than_the_caches(shape):
    def products(matrix, left, right):
        return left @ matrix, matrix @ right

    check(products, whole(*shape), whole(shape[0]), whole(shape[1]))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_long_enough_to_be_split(reverse):
    x = whole(2, 70001, dtype="int32")
    check(lambda x: (lax.cumsum(x, 1, reverse), lax.cummax(x, 1, reverse)), x)


def test_a_concatenation_whose_pieces_differ_widely_in_size():
    pieces = whole(1, 5), whole(70001, 5), whole(2, 5)
    check(lambda pieces: jnp.concatenate([piece + 1 for piece in pieces]), pieces)


def test_attention_whose_scores_are_cut_into_rows():
    def attend(q, k, v):
        scores = q @ k.T
        return (scores == scores.max(1, keepdims=True)).astype(v.dtype) @ v

    check(attend, whole(2048, 24), whole(2304, 24), whole(2304, 16))


@pytest.mark.sample
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_precision_products_of_awkward_sizes(dtype):
    def products(a, b):
        forms = ("mk,kn->mn", a, b), ("km,nk->nm", a.T, b.T)
        return [jnp.einsum(*form, preferred_element_type="float32") for form in forms]

    check(products, whole(70, 45, dtype=dtype), whole(45, 67, dtype=dtype))


def test_loops_too_long_for_one_launch():
    def loops(x, limit):
        counted = lax.fori_loop(0, 700_001, lambda i, x: x * 3 + i, x)
        return counted, lax.fori_loop(0, limit, lambda i, x: x * 5 + i, x)

    check(loops, whole(3, dtype="int32"), jnp.int32(400_003))


@pytest.mark.sample
def test_products_with_a_small_result_and_a_long_depth():
    def products(a, b, images, kernel):
        numbers = ("NHWC", "HWIO", "NHWC")
        convolved = lax.conv_general_dilated(images, kernel, (1, 1), "VALID", None, None, numbers)
        return jnp.einsum("kbi,bjk->bij", a, b), convolved

    check(products, whole(3001, 2, 9), whole(2, 20, 3001), whole(3, 9, 8, 67), whole(7, 6, 67, 10))
