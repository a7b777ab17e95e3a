import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    REORDERED,
    assert_matches,
    check,
    check_numpy,
    integers,
    normal,
    run,
    whole,
    with_gradient,
)
from tools.compare import Tolerance

SIZES = [
    (1, 1, 1),
    (3, 0, 4),
    (0, 3, 4),
    (5, 7, 3),
    (6, 16, 16),
    (13, 1, 17),
    (1, 1031, 517),
    (517, 1031, 1),
    (2, 100_003, 3),
    (10_007, 3, 5),
    (128, 256, 128),
    (259, 1033, 263),
]

CONTRACTIONS = {
    "i,i->": dict(i=100_003),
    "i,j->ij": dict(i=37, j=19),
    "bi,bi->b": dict(b=301, i=67),
    "bij,bjk->bik": dict(b=1001, i=3, j=3, k=3),
    "bij,bj->bi": dict(b=7, i=33, j=65),
    "ibj,kjb->bki": dict(b=3, i=19, j=35, k=21),
    "bqhd,bkhd->bhqk": dict(b=2, q=67, k=45, h=3, d=20),
    "bhqk,bkhd->bqhd": dict(b=2, q=67, k=45, h=3, d=20),
    "abc,cbd->ad": dict(a=9, b=5, c=7, d=33),
    "abc,dbe->eadc": dict(a=3, b=17, c=5, d=4, e=9),
    "bti,btj->ij": dict(b=5, t=131, i=70, j=50),
}


@pytest.mark.sample
@pytest.mark.parametrize(("m", "k", "n"), SIZES)
def test_matrix_products_in_each_orientation(m, k, n):
    def products(xp, a, b, a_t, b_t):
        return a @ b, a_t.T @ b, a @ b_t.T, xp.einsum("km,nk->nm", a_t, b_t)

    check_numpy(
        products, whole(m, k), whole(k, n, seed=1), whole(k, m, seed=2), whole(n, k, seed=3)
    )


@pytest.mark.parametrize("formula", CONTRACTIONS)
def test_general_contractions(formula):
    extents, terms = CONTRACTIONS[formula], formula.partition("->")[0].split(",")
    operands = [whole(*(extents[d] for d in term), seed=i) for i, term in enumerate(terms)]
    check_numpy(lambda xp, a, b: xp.einsum(formula, a, b), *operands)


@pytest.mark.parametrize(
    ("operand", "result"),
    [
        ("bool", "bool"),
        ("int8", "int8"),
        ("int8", "int32"),
        ("uint8", "uint32"),
        ("int64", "int64"),
        ("float16", "float16"),
        ("bfloat16", "bfloat16"),
        ("bfloat16", "float32"),
        ("float64", "float64"),
        ("complex64", "complex64"),
    ],
)
def test_operand_and_result_types(operand, result):
    """The sums pass 256 and 2048, so narrow floats must be accumulated in float32."""
    a, b = integers(0, 9, 19, 301), integers(0, 9, 301, 35)
    got = run(
        lambda a, b: lax.dot(a, b, preferred_element_type=result),
        *(x.astype(operand) for x in (a, b)),
    )
    assert_matches(got, (a @ b).astype(result))


def test_float32_products_have_float32_precision():
    a, b = normal(67, 1025), normal(1025, 45)
    want = (a.astype(np.float64) @ b).astype(np.float32)
    assert_matches(run(jnp.matmul, a, b), want, Tolerance(of_largest=16))


def test_nan_and_infinity_stay_in_their_row_and_column():
    a, b = whole(13, 21), whole(21, 19)
    a[12, 20], b[0, 18], b[20, 0] = np.inf, np.nan, -np.inf
    check_numpy(lambda xp, a, b: xp.einsum("ij,jk->ik", a, b), a, b)


@pytest.mark.parametrize(("m", "k", "n"), [(5, 6, 7), (131, 300, 77)])
def test_work_fused_before_and_after(m, k, n):
    def fused(xp, a, b, bias, residual):
        product = a @ b
        return [
            xp.maximum(product + bias, 0) + residual,
            product.sum(1),
            (a + 1) @ (b * bias),
            xp.concatenate([a[:, 2:], a[:, :2]], 1) @ b[::-1],
            xp.pad(a[1:], ((0, 2), (0, 0))) @ b.astype("int8").astype("float32"),
            (a[::2] @ b[:, 1:]).T * 2,
            a @ a.T,
        ]

    check_numpy(fused, whole(m, k), whole(k, n), whole(n), whole(m, n))


def test_a_product_that_replaces_its_donated_operand():
    check(lambda a, b: a @ b + a, whole(203, 203), whole(203, 203, seed=1), donate_argnums=(0, 1))


def test_attention_and_its_gradient():
    def attention(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    operands = [normal(2, 37, 3, 20, seed=seed) for seed in range(3)]
    check(with_gradient(attention), *operands, tolerance=REORDERED)


@pytest.mark.parametrize("width", [17, 41])
def test_many_rows_that_end_inside_a_vector(width):
    check(lambda x, w: (x @ w, x.max(1), x.argmin(1)), whole(1100, width), whole(width))
