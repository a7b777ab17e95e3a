"""What JAX has only for CUDA, and libraries ask for on any "gpu"."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import rnn

from tests.python.ops.checks import REORDERED, assert_matches, normal, run, whole
from tools.compare import Tolerance

BATCH, STEPS, INPUT, HIDDEN = 4, 6, 3, 5
LENGTHS = np.array([6, 1, 4, 6], np.int32)
# Each step adds its rounding errors to those of the steps before.
RECURRENT = Tolerance(of_element=32, of_largest=32)


def lstm_case(layers=1, bidirectional=False, dtype="float32"):
    """`lstm`, JAX's reference for it, and their operands."""
    sizes = INPUT, HIDDEN, layers, bidirectional
    options = INPUT, HIDDEN, layers, 0.0, bidirectional
    state = layers * (1 + bidirectional), BATCH, HIDDEN

    def ours(x, h, c, weights, lengths=LENGTHS):
        return rnn.lstm(x, h, c, weights, lengths, *options)

    def reference(x, h, c, weights):
        return rnn.lstm_ref(x, h, c, *rnn.unpack_lstm_weights(weights, *sizes), LENGTHS, *options)

    shapes = (BATCH, STEPS, INPUT), state, state, (rnn.get_num_params_in_lstm(*sizes),)
    operands = [(normal(*s, seed=seed) / 2).astype(dtype) for seed, s in enumerate(shapes)]
    return ours, reference, operands


def values_and_gradients(fn, *args):
    results, pullback = jax.vjp(fn, *args)
    return results, pullback(tuple(whole(*each.shape, dtype=each.dtype) for each in results))


@pytest.mark.parametrize(
    "case",
    [(1, False), pytest.param((2, True), marks=pytest.mark.sample), (2, False, "float64")],
    ids=str,
)
def test_lstm_and_its_gradients(case):
    ours, reference, operands = lstm_case(*case)
    want = run(partial(values_and_gradients, reference), *operands, platform="cpu")
    assert_matches(run(partial(values_and_gradients, ours), *operands), want, RECURRENT)


def test_lstm_can_be_mapped_and_differentiated_forwards_and_twice():
    ours, reference, (x, *rest) = lstm_case()

    def curvatures(fn, xs):
        gradient = jax.grad(lambda x: fn(x, *rest)[0].sum())
        return jax.vmap(lambda x: jax.jvp(gradient, [x], [x]))(xs)

    xs = np.stack([x, -x])
    want = run(partial(curvatures, reference), xs, platform="cpu")
    assert_matches(run(partial(curvatures, ours), xs), want, RECURRENT)


def test_lstm_does_not_read_padding():
    ours, _, (x, h, c, weights) = lstm_case(bidirectional=True)
    lengths = np.array([6, 0, 4, 2], np.int32)
    both = jax.jit(partial(values_and_gradients, partial(ours, lengths=lengths)))
    is_padding = (np.arange(STEPS) >= lengths[:, None])[..., None]
    got = both(np.where(is_padding, np.float32("nan"), x), h, c, weights)
    jax.tree.map(np.testing.assert_array_equal, got, both(x, h, c, weights))
    (y, h_n, c_n), _ = jax.device_get(got)
    assert not (y * is_padding).any()
    np.testing.assert_array_equal([h_n[:, 1], c_n[:, 1]], [h[:, 1], c[:, 1]])


def test_lstm_names_what_is_wrong():
    ours, _, (x, h, c, weights) = lstm_case(layers=2)
    x = jnp.asarray(x)
    with pytest.raises(ValueError, match=r"weights must have the shape \(440,\), not \(439,\)"):
        ours(x, h, c, weights[1:])
    with pytest.raises(ValueError, match=r"c_0 must have the shape \(2, 4, 5\)"):
        ours(x, h, c[:, :1], weights)
    with pytest.raises(ValueError, match=r"x must have the shape \(batch, time, input\)"):
        ours(x[0], h, c, weights)
    with pytest.raises(NotImplementedError, match="LSTM has no dropout"):
        rnn.lstm(x, h, c, weights, LENGTHS, INPUT, HIDDEN, 2, dropout=0.1, bidirectional=False)


@pytest.mark.parametrize(
    ("dtype", "scale_dtype"),
    [
        pytest.param("float8_e4m3fn", "float8_e8m0fnu", marks=pytest.mark.sample),
        ("float4_e2m1fn", "float8_e4m3fn"),
        pytest.param("float32", "float32", marks=pytest.mark.sample),
        ("float64", "float64"),
    ],
)
def test_scaled_matmul(dtype, scale_dtype):
    a, b = normal(2, 3, 64, dtype=dtype), normal(2, 5, 64, dtype=dtype)
    scales = [np.exp(normal(2, rows, 4)).astype(scale_dtype) for rows in (3, 5)]
    left, right = (
        x.astype(np.float64) * s.astype(np.float64).repeat(16, axis=2)
        for x, s in zip((a, b), scales, strict=True)
    )
    result_dtype = np.float64 if dtype == "float64" else np.float32
    got = run(partial(jax.nn.scaled_matmul, preferred_element_type=result_dtype), a, b, *scales)
    assert_matches(got, (left @ right.mT).astype(result_dtype), REORDERED)


@pytest.mark.sample
def test_cudnns_attention_is_refused_with_what_to_use():
    x = jnp.ones((1, 8, 2, 16), jnp.bfloat16)
    with pytest.raises(RuntimeError, match=r'cuDNN is not detected.* implementation="xla"'):
        jax.nn.dot_product_attention(x, x, x, implementation="cudnn")
