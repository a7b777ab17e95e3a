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


def assert_as_accurate(fn, *args):
    """As XLA:CPU, which stores the scores. Where it gives NaN, so must we."""
    exact = run(fn, *(x.astype(np.float64) for x in args), platform="cpu")
    results = run(fn, *args), run(fn, *args, platform="cpu"), exact
    for ours, theirs, want in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_array_equal(np.isnan(ours), np.isnan(theirs))
        real = ~np.isnan(theirs)
        assert error(ours[real], want[real]) <= 4 * error(theirs[real], want[real])


def inputs(length, dtype="float32", **sizes):
    return [normal(*shape, dtype=dtype, seed=i) for i, shape in enumerate(shapes(length, **sizes))]


def compiled(fn, *args):
    return jax.jit(fn).lower(*jax.device_put(args, jax.devices(PLATFORM)[0])).compile()


def attention_kernels(fn, *args):
    return compiled(fn, *args).as_text().count("kind=kOutput")


@pytest.mark.parametrize(
    ("form", "length", "dtype"),
    [
        *((form, 1200, "float32") for form in FORMS),
        ("causal", 2053, "float32"),
        ("einsums", 1201, "bfloat16"),
    ],
)
def test_it_is_as_accurate_as_with_whole_scores(form, length, dtype):
    assert_as_accurate(with_gradient(FORMS[form]), *inputs(length, dtype))


def masked(mask, filler, *, is_added=False):
    """Each head by itself, as tutorials write it."""

    def one(q, k, v):
        scores = q @ k.T / np.sqrt(q.shape[-1]).item()
        bias = jnp.where(mask, 0, filler).astype(scores.dtype)
        return jax.nn.softmax(scores + bias if is_added else jnp.where(mask, scores, filler)) @ v

    return jax.vmap(jax.vmap(one, 1, 1))


LENGTH = 263
ROW, COLUMN = np.ogrid[:LENGTH, :LENGTH]
MASKS = {
    "scattered": normal(LENGTH, LENGTH) > 0,
    "documents": ROW // 70 == COLUMN // 70,
    "future": (COLUMN >= ROW) | (COLUMN == 0),
    "empty rows": (COLUMN < ROW) & (ROW % 100 != 37),
}


@pytest.mark.parametrize(
    ("mask", "filler", "is_added"),
    [
        ("scattered", -np.inf, False),
        ("documents", -np.inf, True),
        ("future", -3.0, False),
        ("future", -1e4, True),
        ("empty rows", -1e30, False),
    ],
)
def test_any_mask_gives_what_jax_gives(mask, filler, is_added):
    fn = with_gradient(masked(MASKS[mask], filler, is_added=is_added))
    args = inputs(LENGTH, heads=2, kv_heads=2)
    assert attention_kernels(fn, *args) >= 2
    assert_as_accurate(fn, *args)


def test_a_row_of_minus_infinity_is_nan():
    fn = masked(MASKS["empty rows"], -np.inf)
    args = inputs(LENGTH, heads=2, kv_heads=2)
    assert np.isnan(run(fn, *args)[0, 37]).all()
    assert_as_accurate(fn, *args)


def test_masked_blocks_are_not_read():
    q, k, v = inputs(1024)
    spoiled = np.where(np.arange(1024)[:, None, None] < 512, v, np.nan)
    got, want = (run(FORMS["causal"], q, k, each)[:, :256] for each in (spoiled, v))
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("dtype", "size"),
    [
        pytest.param("bfloat16", 32, marks=pytest.mark.sample),
        ("float32", 9),
        ("float32", 80),
        ("bfloat16", 256),
    ],
)
def test_heads_of_any_size(dtype, size):
    fn, args = with_gradient(FORMS["causal"]), inputs(131, dtype, heads=3, kv_heads=1, size=size)
    assert_as_accurate(fn, *args)


@pytest.mark.parametrize(
    ("tokens", "heads", "kv_heads", "size", "known", "dtype"),
    [
        pytest.param(1, 9, 3, 64, 150, "bfloat16", marks=pytest.mark.sample),
        (1, 2, 2, 20, 1030, "float32"),
        (5, 5, 1, 128, 3, "float32"),
        (2, 4, 4, 16, 0, "bfloat16"),
    ],
)
def test_decoding_against_a_cache(tokens, heads, kv_heads, size, known, dtype):
    def step(q, k, v, known):
        mask = jnp.arange(k.shape[1]) < known.astype(jnp.int32) + jnp.arange(tokens)[:, None]
        return attention(q, k, v, mask=mask[None, None])

    _, k, v = inputs(1031, dtype, heads=heads, kv_heads=kv_heads, size=size)
    args = normal(1, tokens, heads, size, dtype=dtype), k, v, np.float32(known)
    assert_as_accurate(step, *args)
    assert compiled(step, *args).memory_analysis().temp_size_in_bytes < k.nbytes
    assert attention_kernels(step, *args) == 1


def test_other_lengths_and_sizes_for_keys_and_values_with_a_bias():
    def cross(q, k, v, bias):
        weights = jax.nn.softmax(jnp.einsum("...qhd,...khd->...hqk", q / 5, k) + bias)
        return jnp.einsum("...hqk,...khd->...qhd", weights, v)

    args = normal(2, 45, 2, 24), normal(2, 301, 2, 24), normal(2, 301, 2, 40), normal(2, 45, 301)
    assert attention_kernels(cross, *args) == 1
    assert_as_accurate(with_gradient(cross), *args)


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
