"""The demo's training, GPT-2 and SmolLM2, each as a function that returns losses and logits."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

import chat
import demo
import gpt2
import llama
import transformer
from command_line import DTYPES
from transformer import Config, Weights

STEPS = 4
PROMPT_TOKENS = 64
TEXT = (
    "The harbour was quiet when the first boats came back, a little after six. Their crews had "
    "been out since midnight, and nobody spoke while the crates were lifted onto the quay. By "
    "eight the market had opened; by ten, most of the catch was on its way to the city, packed in "
    "ice. Only then did the fishermen walk up the hill, past the school and the bakery, to sleep."
)

Outputs = dict[str, Array]


class Program(NamedTuple):
    fn: Callable[..., Outputs]
    args: tuple[Any, ...]


def score(config: Config, weights: Weights, tokens: Array) -> Outputs:
    logits, _ = transformer.forward(config, weights, tokens[:, :-1])
    return with_losses(logits, tokens)


def with_losses(logits: Array, tokens: Array) -> Outputs:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:])
    return {"loss": losses.mean(), "token losses": losses, "logits": logits}


def training(dtype: str, **sizes: int) -> Program:
    """The loss of each of the demo's first steps, and the scores of a batch after them."""
    alphabet, tokens = demo.tokenize(TEXT)
    config, rng = demo.make_config(len(alphabet))._replace(**sizes), np.random.default_rng(0)
    optimizer = demo.make_optimizer(demo.STEPS)
    step = demo.make_step(config, optimizer, dtype)

    def train(weights: Weights, batches: Array) -> Outputs:
        (weights, _), losses = jax.lax.scan(step, (weights, optimizer.init(weights)), batches[1:])
        return {**score(config, transformer.cast(weights, dtype), batches[0]), "loss": losses}

    batches = np.stack(list(islice(demo.batches(tokens, rng), STEPS + 1)))
    return Program(train, (transformer.initial_weights(config, rng), batches))


def published_gpt2(dtype: str) -> Program:
    model = gpt2.load(gpt2.PUBLISHED, dtype)
    tokens = np.array([list(model.tokenizer.encode(TEXT).ids)[: PROMPT_TOKENS + 1]], np.int32)
    return Program(partial(score, model.config), (model.weights, tokens))


def published_smollm2(dtype: str) -> Program:
    model = chat.load(chat.PUBLISHED, dtype)

    def scores(weights: llama.Weights, tokens: Array) -> Outputs:
        states, _ = llama.forward(model.config, weights, tokens[:, :-1])
        return with_losses(llama.logits(model.config, weights, states), tokens)

    tokens = model.prompt([{"role": "user", "content": TEXT}])[: PROMPT_TOKENS + 1]
    return Program(scores, (model.weights, np.array([tokens], np.int32)))


MODELS: dict[str, Callable[[str], Program]] = {
    "demo": training,
    "gpt2": published_gpt2,
    "smollm2": published_smollm2,
}
PROGRAMS = {
    f"{name}_{dtype}": partial(model, dtype) for name, model in MODELS.items() for dtype in DTYPES
}
NEED_A_DOWNLOAD = {f"{name}_{dtype}" for name in ("gpt2", "smollm2") for dtype in DTYPES}
