"""Keras's recurrent layers, which ask for cuDNN where JAX's default backend is called "gpu"."""

import os

import jax
import numpy as np
import pytest

from tests.python.ops.checks import assert_matches, normal, whole
from tests.python.processes import run_script
from tools.compare import Tolerance

os.environ["KERAS_BACKEND"] = "jax"
os.environ["KERAS_HOME"] = os.devnull  # the user's settings are neither read nor written

import keras
from keras.layers import GRU, LSTM, Bidirectional

X = normal(4, 6, 3)
MASK = np.arange(6) < np.array([[6], [1], [4], [5]])
# Each step adds its rounding errors to those of the steps before.
RECURRENT = Tolerance(of_element=32, of_largest=32)

LAYERS = {
    "last output": lambda **options: LSTM(5, **options),
    "states": lambda **options: LSTM(5, return_sequences=True, return_state=True, **options),
    "backwards": lambda **options: LSTM(5, return_sequences=True, go_backwards=True, **options),
    "dropout": lambda **options: LSTM(5, dropout=0.5, seed=1, **options),
    "bidirectional": lambda **options: Bidirectional(LSTM(5, return_sequences=True, **options)),
    "stateful": lambda **options: Bidirectional(
        LSTM(5, return_sequences=True, stateful=True, **options)
    ),
    "GRU": lambda **options: Bidirectional(GRU(5, return_sequences=True, **options)),
}


@pytest.fixture(autouse=True)
def backend_is_called_gpu(monkeypatch):
    """As it is from JAX 0.11 on."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def two_batches_and_gradients(name, platform, mask=None, **options):
    device = jax.devices(platform)[0]
    with jax.default_device(device):
        layer = LAYERS[name](kernel_initializer="zeros", recurrent_initializer="zeros", **options)
        layer.build(X.shape)
        weights = [normal(*w.shape, seed=i) / 2 for i, w in enumerate(layer.trainable_variables)]

        def loss(weights, x, state):
            y, state = layer.stateless_call(weights, state, x, mask=mask, training=True)
            return sum((each * whole(*each.shape)).sum() for each in jax.tree.leaves(y)), (y, state)

        step = jax.jit(jax.grad(loss, argnums=(0, 1), has_aux=True))
        state, results = [each.value for each in layer.non_trainable_variables], []
        for x in (X, -X):
            gradients, (y, state) = step(weights, x, state)
            results += jax.tree.leaves((y, gradients))
    assert all(each.devices() == {device} for each in results)
    return jax.device_get(results)


@pytest.mark.parametrize("name", LAYERS)
def test_the_path_for_cudnn_agrees_with_the_plain_loop(name):
    """`use_cudnn=True` forbids Keras to fall back."""
    got = two_batches_and_gradients(name, "oneapi", use_cudnn=True)
    assert_matches(got, two_batches_and_gradients(name, "cpu", use_cudnn=False), RECURRENT)


@pytest.mark.filterwarnings("ignore:.*does not support masking")  # on any backend, and untrue
@pytest.mark.parametrize("name", ["backwards", "bidirectional", "GRU"])
def test_masks(name):
    got = two_batches_and_gradients(name, "oneapi", MASK)
    assert_matches(got, two_batches_and_gradients(name, "cpu", MASK, use_cudnn=False), RECURRENT)


def test_flash_attention_is_off_unless_asked_for():
    ones = np.ones((1, 8, 2, 16), np.float16)
    np.testing.assert_array_equal(keras.ops.dot_product_attention(ones, ones, ones), ones)
    with pytest.raises(RuntimeError, match="leave flash_attention at None"):
        keras.ops.dot_product_attention(ones, ones, ones, flash_attention=True)


@pytest.mark.parametrize("start", ["import keras; jax.devices()", "jax.devices(); import keras"])
def test_keras_may_be_imported_before_or_after_the_plugin(start):
    run_script(
        f"""
        {start}
        jax.default_backend = lambda: "gpu"
        layer = keras.layers.LSTM(2, return_sequences=True, go_backwards=True, use_cudnn=True)
        x = np.linspace(0, 1, 12, dtype=np.float32).reshape(1, 4, 3)
        got, layer.use_cudnn = layer(x), False
        np.testing.assert_allclose(got, layer(x), atol=1e-6)
        """
    )
