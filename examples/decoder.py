"""Runs a Llama model token by token, with two compiled shapes and one cache."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import numpy as np
from jax import Array

import llama
from generation import sample
from llama import Cache, Config, Weights

CHUNK = 64


class Decoder:
    """Holds the keys and values of `tokens`, so that a later prompt can start with them."""

    def __init__(
        self, config: Config, weights: Weights, context: int, temperature: float = 0, seed: int = 0
    ) -> None:
        self.context = context
        self.tokens: list[int] = []
        self._step = partial(_step, config, temperature, weights, seed)
        # The padding of a prompt's last chunk needs room too.
        self._cache = llama.empty_cache(config, weights, context + CHUNK)
        for size in (CHUNK, 1):  # compiles both shapes now, so that no later call waits for it
            self._feed([0], size).block_until_ready()
        self.tokens.clear()

    def prefill(self, prompt: Sequence[int]) -> tuple[int, int]:
        """The token after `prompt`, and how many of the prompt's were not in the cache."""
        pairs = enumerate(zip(self.tokens, prompt[:-1], strict=False))
        known = next((i for i, (a, b) in pairs if a != b), min(len(self.tokens), len(prompt) - 1))
        del self.tokens[known:]
        for start in range(known, len(prompt), CHUNK):
            token = self._feed(prompt[start : start + CHUNK], CHUNK)
        return token.item(), len(prompt) - known

    def decode(self, token: int) -> Iterator[int]:
        """The token from `prefill` and those after it, until the context is full."""
        yield token
        if len(self.tokens) + 1 >= self.context:
            return
        coming = self._feed([token], 1)
        while len(self.tokens) < self.context:
            # The next step starts before this one is waited for, so the device is never idle.
            chosen, coming = coming, self._run(coming, 0)
            self.tokens.append(chosen.item())
            yield self.tokens[-1]

    def _feed(self, tokens: Sequence[int], size: int) -> Array:
        # No token sees the padding after it, and later tokens overwrite it in the cache.
        padded = np.zeros(size, np.int32)
        padded[: len(tokens)] = tokens
        token = self._run(jax.device_put(padded, self._cache[0][0].sharding), len(tokens) - 1)
        self.tokens += tokens
        return token

    def _run(self, tokens: Array, last: int) -> Array:
        token, self._cache = self._step(tokens, self._cache, len(self.tokens), last)
        return token


@partial(jax.jit, static_argnames=("config", "temperature"), donate_argnames="cache")
def _step(
    config: Config,
    temperature: float,
    weights: Weights,
    seed: int,
    tokens: Array,
    cache: Cache,
    start: int,
    last: int,
) -> tuple[Array, Cache]:
    states, cache = llama.forward(config, weights, tokens[None], cache, start)
    logits = llama.logits(config, weights, states[:, last])
    return sample(logits, temperature, seed, start + last), cache
