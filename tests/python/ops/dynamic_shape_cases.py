"""Kernels that serve every size. test_dynamic_shapes.py runs these without JAXE_DEBUG."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxe
from tests.python.ops.checks import check, check_numpy, run, whole

SIZES = [(1, 1), (3, 5), (1, 40), (40, 1), (16, 16), (17, 33), (35, 19), (70, 1031)]
OPS = {
    "add": lambda np, x: x + x,
    "broadcast_row": lambda np, x: np.broadcast_to(x[-1], x.shape),
    "transpose": lambda np, x: x.T,
    "reverse": lambda np, x: x[::-1, ::-1],
    "slice": lambda np, x: x[len(x) // 2 :, ::2],
    "triangle": lambda np, x: np.tril(x),
    "sum": lambda np, x: x.sum(),
    "row_sum": lambda np, x: x.sum(1),
    "column_sum": lambda np, x: x.sum(0),
    "sum_and_more": lambda np, x: (x * x).sum(1, keepdims=True).T * 0.5,
    "row_argmax": lambda np, x: x.real.argmax(1),
    "column_argmin": lambda np, x: x.real.argmin(0),
    "any": lambda np, x: (x.real > 3).any(1),
}


@pytest.mark.parametrize("dtype", ["float32", "int16", "complex64"])
@pytest.mark.parametrize("name", OPS)
def test_an_op_is_right_at_every_size(name, dtype):
    for size in SIZES if dtype == "float32" else SIZES[-3:-1]:
        check_numpy(OPS[name], whole(*size, dtype=dtype))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int4", "float8_e5m2", "bfloat16", "int64"])
def test_every_kind_of_element_is_gathered_into_vectors(dtype):
    x = whole(19, 35).astype(jnp.dtype(dtype))
    check_numpy(OPS["transpose"], x)
    check_numpy(lambda np, x: x.T[::-1].astype("float32"), x)


@pytest.mark.parametrize("subscripts", ["ik,kj->ij", "ik,jk->ij", "ki,kj->ji", "bik,bkj->bij"])
def test_products_are_right_at_every_size(subscripts):
    for i, j, k in [(1, 19, 23), (5, 8, 16), (19, 37, 5), (33, 17, 41)]:
        sizes = {"b": 3, "i": i, "j": j, "k": k}
        shapes = [[sizes[name] for name in names] for names in subscripts.split("-")[0].split(",")]
        operands = [whole(*shape, seed=seed) for seed, shape in enumerate(shapes)]
        check_numpy(lambda np, a, b: np.einsum(subscripts, a, b), *operands)


def test_a_reduction_in_a_fixed_order_keeps_it():
    def last_nonzero(x):
        return lax.reduce(x, 0, lambda a, b: jnp.where(b != 0, b, a), (1,))

    x = whole(9, 50, dtype="int32")
    assert run(last_nonzero, x).tolist() == [row[row != 0][-1] for row in x]


def test_a_donated_argument_is_updated_once():
    x = whole(3, 37)
    assert (run(lambda x: x + 1, x, donate_argnums=0) == x + 1).all()


@pytest.mark.parametrize("op", [jnp.exp, jnp.transpose, lambda x: x.mean(1), jnp.inner])
def test_a_new_size_builds_no_kernel(op):
    def kernels_after(rows):
        x = jax.device_put(whole(rows, rows + 7))
        (op(x, x) if op is jnp.inner else op(x)).block_until_ready()
        return set(Path(os.environ["JAXE_CACHE_DIR"]).glob("kernels-*/*.bin"))

    assert kernels_after(50) == kernels_after(61) == kernels_after(83) != set()


def test_many_small_matmuls_share_their_kernels():
    def products(xp, pairs):
        return [xp.dot(x, weight) for x, weight in pairs]

    pairs = [(whole(33, 40 + i), whole(40 + i, 41 + i)) for i in range(30)]
    check_numpy(products, pairs)
    kernels = jaxe.profile(jax.jit(lambda pairs: products(jnp, pairs)), jax.device_put(pairs))
    assert len({each.name for each in kernels}) < 4


def test_the_gradient_of_many_slices_shares_its_kernels():
    @jax.grad
    def gradient(y):
        return sum((y[i] ** 2 * y[i + 1]).sum() for i in range(len(y) - 1))

    y = whole(100, 257)
    check(gradient, y)
    assert len({each.name for each in jaxe.profile(jax.jit(gradient), jnp.asarray(y))}) < 20


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x.sum(1),
        lambda x: x.sum((0, 1)),
        lambda x: abs(x.transpose(0, 2, 1)).sum(2),
        lambda x: x[0, :, 0] @ x[1],
    ],
)
def test_the_error_of_a_sum_does_not_grow_with_its_length(fn):
    x = np.full((2, 4099, 17), 0.1, np.float32)
    np.testing.assert_allclose(run(fn, x), fn(x.astype(np.float64)), rtol=16 * 2.0**-23)
