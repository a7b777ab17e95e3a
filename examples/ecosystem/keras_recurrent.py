"""Trains a bidirectional LSTM and a GRU with Keras, to tell a wave's frequency."""

import os
from typing import Any

import numpy as np

os.environ["KERAS_BACKEND"] = "jax"

import keras  # type: ignore[import-untyped]

STEPS = 48

keras.utils.set_random_seed(0)
MODEL = keras.Sequential(
    [
        keras.Input((STEPS, 1)),
        keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True)),
        keras.layers.GRU(64),
        keras.layers.Dense(1),
    ]
)
MODEL.compile(keras.optimizers.SGD(0.05), "mse")
FIRST_WEIGHTS = MODEL.get_weights()


def run() -> Any:
    """The loss of each epoch."""
    rng = np.random.default_rng(0)
    frequencies, phases = rng.random((2, 256, 1), np.float32)
    waves = np.sin(frequencies * np.arange(STEPS, dtype=np.float32) + 6 * phases)[..., None]
    MODEL.set_weights(FIRST_WEIGHTS)
    history = MODEL.fit(waves, frequencies, batch_size=32, epochs=4, shuffle=False, verbose=0)
    return np.array(history.history["loss"])


if __name__ == "__main__":
    print(run())
