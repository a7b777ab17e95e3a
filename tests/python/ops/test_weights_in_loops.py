"""Weights that a loop multiplies in every trip, which the CPU packs once."""

import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax

from tests.python.ops.checks import PLATFORM, check, whole, with_gradient

FORMS = ["mk,kn->mn", "mk,nk->mn", "kn,mk->nm", "nk,km->mn", "bmk,kn->bmn"]


def operands(form, dtype, **sizes):
    left, right = form.split("->")[0].split(",")
    x, w = (right, left) if "n" in left else (left, right)
    steps = whole(5, *(sizes[axis] for axis in x), dtype=dtype)
    return steps, whole(*(sizes[axis] for axis in w), dtype=dtype, seed=1)


def products(form):
    def scan(steps, w):
        def step(total, x):
            pair = (w, x) if "n" in form.split(",")[0] else (x, w)
            y = jnp.einsum(form, *pair, preferred_element_type=total.dtype)
            return total + y.max(), jnp.maximum(y, 0)

        return lax.scan(step, jnp.zeros((), jnp.promote_types(w.dtype, "float32")), steps)

    return scan


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("dtype", "m", "k", "n"),
    [
        ("float32", 13, 131, 203),
        ("bfloat16", 3, 300, 128),
        ("float16", 32, 64, 257),
        ("float64", 7, 1100, 65),
    ],
)
def test_values(form, dtype, m, k, n):
    check(products(form), *operands(form, dtype, b=2, m=m, k=k, n=n))


@pytest.mark.parametrize("form", FORMS)
def test_the_cpus_loop_carries_panels_in_place_of_the_matrix(form):
    device = jax.devices(PLATFORM)[0]
    steps, w = jax.device_put(operands(form, "float32", b=2, m=13, k=131, n=203), device)
    text = jax.jit(products(form)).lower(steps, w).compile().as_text()
    (state,) = re.findall(r"= (\(.*\)) while\(", text)
    assert re.search(r"f32\[\d+,131,(8|16|32)\]", state)
    assert f"f32[{w.shape[0]},{w.shape[1]}]" not in state


def test_a_gradient_multiplies_by_the_weights_both_ways():
    def recur(h, w):
        return lax.fori_loop(0, 4, lambda _, h: jnp.clip(h @ w, -1.5, 1.5), h)

    check(with_gradient(recur), whole(9, 150), whole(150, 150) * (whole(150, 150, seed=1) == 0))


def test_weights_that_change_in_an_outer_loop_are_packed_again():
    def train(h, w, count):
        def epoch(_, state):
            h, w = state
            return lax.fori_loop(0, count, lambda _, h: jnp.sign(h @ w), h), w[::-1] + 1

        return lax.fori_loop(0, 5, epoch, (h, w))

    for count in (0, 3):
        check(train, whole(6, 140), whole(140, 140), jnp.int32(count))
