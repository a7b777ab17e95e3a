"""Epilogues with several outputs, and block fusions whose last block is short."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from tests.python.ops.checks import PLATFORM, REORDERED, check, normal, whole, with_gradient


def kernel_count(fn, *args):
    text = jax.jit(fn).lower(*jax.device_put(args, jax.devices(PLATFORM)[0])).compile().as_text()
    return text[text.index("\nENTRY") :].count(" fusion(")


def convolve(x, w):
    images, filters = x.reshape(1, 10, -1, x.shape[1]), jnp.stack([w, w])[None]
    return lax.conv_general_dilated(
        images, filters, (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC")
    )


HEROES = {
    "matmul": lambda x, w: x @ w + 1,
    "convolution": convolve,
    "reduction": lambda x, w: x.sum(1),
    "matrix times vector": lambda x, w: x @ w[:, 0],
    "scan": lambda x, w: jnp.cumsum(x, 1),
}


@pytest.mark.sample
@pytest.mark.parametrize("hero", HEROES)
def test_a_value_and_what_follows_from_it_come_from_one_kernel(hero):
    def layer(x, w):
        before = HEROES[hero](x, w)
        return before, jnp.maximum(before, 0).astype(jnp.float16), before.reshape(-1) > 0

    args = whole(130, 45), whole(45, 67)
    check(layer, *args)
    assert kernel_count(layer, *args) == kernel_count(HEROES[hero], *args)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "complex64"])
@pytest.mark.parametrize("sizes", [(9, 5, 8), (257, 31, 129), (20, 3001, 24)])
def test_a_gated_layer_keeps_both_products(dtype, sizes):
    def gated(x, a, b, residual):
        gate, up = x @ a, x @ b
        return gate, up, gate + up - residual, (gate - 1).T

    m, k, n = sizes
    x = whole(m, k, dtype=dtype) * (whole(m, k, seed=3) == 0)
    weights = [whole(k, n, dtype=dtype, seed=seed) for seed in (1, 2)]
    check(gated, x, *weights, whole(m, n, dtype=dtype), donate_argnums=3)


def test_a_loop_that_waits_for_a_later_matmul_stays_apart():
    def residual(x, a, b):
        first = x @ a
        second = first @ b
        return first, second, first * 2 + second, first - second.sum()

    check(residual, whole(40, 33), whole(33, 24), whole(24, 24))


def test_the_gradient_of_layers_in_a_loop():
    def layers(x, weights):
        return lax.scan(lambda x, w: (jax.nn.gelu(x @ w), None), x, weights)[0]

    check(with_gradient(layers), normal(37, 40), normal(3, 40, 40) / 6, tolerance=REORDERED)


def centre(x):
    x = x - x.max(-1, keepdims=True)
    total = x.sum(-1, keepdims=True)
    return x * 2 - total, total


@pytest.mark.parametrize(
    "shape", [pytest.param((20011, 10), marks=pytest.mark.sample), (3, 7919, 12), (7919, 3, 7)]
)
def test_a_prime_count_of_short_rows_is_one_kernel(shape):
    check(centre, whole(*shape))
    check(centre, whole(*shape), donate_argnums=0)
    assert kernel_count(centre, whole(*shape)) == 1


@pytest.mark.parametrize("dtype", ["float32", "int8", "complex64"])
def test_an_update_of_a_prime_count_of_parameters_is_one_kernel(dtype):
    def update(weights, momentum, gradient):
        momentum = momentum * 2 + gradient
        return weights - momentum, momentum

    args = [whole(600_011, dtype=dtype, seed=seed) for seed in range(3)]
    check(update, *args, donate_argnums=(0, 1))
    assert kernel_count(update, *args) == 1


def test_a_prime_batch_of_small_matmuls_and_what_follows_them():
    def attend(q, k):
        scores = jnp.einsum("bqd,bkd->bqk", q, k)
        return jnp.cumsum(scores - scores.max(2, keepdims=True), 2)

    check(attend, whole(4099, 4, 6), whole(4099, 9, 6))
