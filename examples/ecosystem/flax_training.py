"""Trains a network with Flax and Optax, saves it with Orbax, restores it and goes on."""

import tempfile
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax.training.train_state import TrainState
from jax import Array

STEPS = 20


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, images: Array) -> Array:
        for features in (16, 32):
            images = nn.gelu(nn.GroupNorm(4)(nn.Conv(features, (3, 3))(images)))
            images = nn.avg_pool(images, (2, 2), (2, 2))
        hidden = nn.gelu(nn.Dense(128)(images.reshape(len(images), -1)))
        return nn.Dense(10)(nn.Dropout(0.1, deterministic=False)(hidden))


MODEL = Classifier()
OPTIMIZER = optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3))


@jax.jit
def step(state: TrainState, images: Array, labels: Array) -> tuple[TrainState, Array]:
    def loss(params: Any) -> Array:
        logits = MODEL.apply(params, images, rngs={"dropout": jax.random.key(state.step)})
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    value, gradients = jax.value_and_grad(loss)(state.params)
    return state.apply_gradients(grads=gradients), value


def run() -> Any:
    """The loss of each step."""
    rng = np.random.default_rng(0)
    patterns = rng.standard_normal((10, 28, 28, 1), np.float32)
    losses = []

    def train(state: TrainState) -> TrainState:
        for labels in rng.integers(0, 10, (STEPS, 64)):
            noise = 4 * rng.standard_normal((64, 28, 28, 1), np.float32)
            state, loss = step(state, patterns[labels] + noise, labels)
            losses.append(loss)
        return state

    params = MODEL.init(jax.random.key(0), patterns)
    state = train(TrainState.create(apply_fn=None, params=params, tx=OPTIMIZER))
    with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path(folder, "state"), state)
        checkpointer.wait_until_finished()
        state = checkpointer.restore(Path(folder, "state"), state)
    train(state)
    return np.array(losses)


if __name__ == "__main__":
    print(run())
