"""Fine-tunes a Llama model by adding a product of two thin matrices to some of its own (LoRA)."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from safetensors.numpy import save_file
from tqdm import tqdm

import llama
from checkpoint import read_weights
from llama import Config, Weights

RANK = 8
ADAPTED = ("q_proj.weight", "v_proj.weight", "down_proj.weight")
BATCH = 2
WINDOW = 64
LEARNING_RATE = 2e-3

Adapters = dict[str, np.ndarray]  # float32 in any model, or small updates would be lost


def adapter_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in llama.weight_shapes(config).items():
        if name.endswith(ADAPTED):
            shapes[name.replace(".weight", ".lora_A.weight")] = (RANK, shape[1])
            shapes[name.replace(".weight", ".lora_B.weight")] = (shape[0], RANK)
    return shapes


def initial_adapters(config: Config, rng: np.random.Generator) -> Adapters:
    """Each second matrix is zero, so that training starts from the model as it is."""
    return {
        name: rng.normal(0, shape[1] ** -0.5 if "lora_A" in name else 0, shape).astype(np.float32)
        for name, shape in adapter_shapes(config).items()
    }


def load(path: Path, config: Config) -> Adapters:
    stored = read_weights(path, adapter_shapes(config))
    return {name: adapter.astype(np.float32) for name, adapter in stored.items()}


def save(path: Path, adapters: Adapters) -> None:
    save_file(adapters, path)


def train(
    config: Config,
    weights: Weights,
    adapters: Adapters,
    tokens: Sequence[int],
    steps: int,
    rng: np.random.Generator,
) -> tuple[Adapters, list[float]]:
    """The adapters after learning to continue `tokens`, and the loss of each step."""
    rate = optax.cosine_decay_schedule(LEARNING_RATE, steps, alpha=0.1)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate))

    def loss_of(adapters: Weights, weights: Weights, batch: Array) -> Array:
        states, _ = llama.forward(config, weights | adapters, batch[:, :-1])
        logits = llama.logits(config, weights, states)
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[:, 1:]).mean()

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, weights: Weights, batch: Array) -> tuple[Any, Array]:
        adapters, optimizer_state = state
        loss, gradients = jax.value_and_grad(loss_of)(adapters, weights, batch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(adapters, updates), optimizer_state), loss

    state = adapters, jax.jit(optimizer.init)(adapters)
    state = jax.device_put(state, weights[llama.FINAL_NORM].sharding, may_alias=False)
    text, losses = np.array(tokens, np.int32), []
    with tqdm(range(steps), "Fine-tuning", unit="step") as progress:
        for _ in progress:
            # The windows wrap around, so no text is too short.
            starts = rng.integers(len(text), size=(BATCH, 1))
            batch = text.take(starts + np.arange(WINDOW + 1), mode="wrap")
            state, loss = step(state, weights, batch)
            losses.append(float(loss))
            if not math.isfinite(losses[-1]):
                raise FloatingPointError(f"the loss became {losses[-1]} in step {len(losses)}")
            progress.set_postfix_str(f"loss {losses[-1]:.2f}", refresh=False)
    return jax.device_get(state[0]), losses
