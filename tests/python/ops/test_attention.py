"""Long attention, however it is written: its values, and memory that is linear in its length."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.python.ops.checks import PLATFORM, normal, run, with_gradient

attention = jax.nn.dot_product_attention


def by_einsums(q, k, v):
    """With a soft cap, a bias by distance, and a first row that is all masked."""
    distance = jnp.arange(q.shape[1])[:, None] - jnp.arange(k.shape[1])
    k, v = (jnp.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = 5 * jnp.tanh(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 20) - 0.01 * distance
    weights = jax.nn.softmax(jnp.where(distance > 0, scores, -1e9).astype(jnp.float32))
    return jnp.einsum("bhqk,bkhd->bqhd", weights.astype(v.dtype), v)


def two_layers(q, k, v):
    mixing = normal(q.shape[-1], q.shape[-1]).astype(q.dtype) / 4
    return attention(attention(q, k, v) @ mixing + q, k, v, is_causal=True)


FORMS = {
    "causal": functools.partial(attention, is_causal=True),
    "window": functools.partial(attention, local_window_size=(100, 30)),
    "padded": lambda q, k, v: attention(
        q, k, v, query_seq_lengths=np.int32([900]), key_value_seq_lengths=np.int32([700])
    ),
    "einsums": by_einsums,
    "two layers": two_layers,
}


def shapes(length, heads=4, kv_heads=2, size=16):
    return [(1, length, count, size) for count in (heads, kv_heads, kv_heads)]


def temporary_bytes(fn, length):
    device = jax.sharding.SingleDeviceSharding(jax.devices(PLATFORM)[0])
    args = [jax.ShapeDtypeStruct(shape, "float32", sharding=device) for shape in shapes(length)]
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes


def error(got, exact):
    return np.linalg.norm(got.astype(np.float64) - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("form", "length", "dtype"),
    [
        *((form, 1200, "float32") for form in FORMS),
        ("causal", 2053, "float32"),
        ("einsums", 1201, "bfloat16"),
    ],
)
def test_it_is_as_accurate_as_with_whole_scores(form, length, dtype):
    fn = with_gradient(FORMS[form])
    args = [normal(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes(length))]
    exact = run(fn, *(x.astype(np.float64) for x in args), platform="cpu")
    results = run(fn, *args), run(fn, *args, platform="cpu"), exact
    for ours, theirs, want in zip(*map(jax.tree.leaves, results), strict=True):
        assert error(ours, want) <= 4 * error(theirs, want)


@pytest.mark.parametrize(
    "form", [pytest.param(form, marks=[pytest.mark.sample] * (form == "causal")) for form in FORMS]
)
def test_its_temporaries_do_not_grow_with_the_square_of_the_length(form):
    def gradient(q, k, v):
        return jax.vjp(FORMS[form], q, k, v)[1](q)

    for fn in (FORMS[form], gradient):
        long = temporary_bytes(fn, 16411)
        assert long < 8 * temporary_bytes(fn, 4096)
        assert long < 16411**2
