"""Chooses a language model's tokens, and prints them as they come."""

import time
from collections.abc import Iterable

import jax
from jax import Array
from tokenizers import CompiledTokenizer


def sample(logits: Array, temperature: float, seed: int, position: int) -> Array:
    """A token for each row of logits. At temperature 0 it is the likeliest."""
    if temperature == 0:
        return logits.argmax(-1)
    key = jax.random.fold_in(jax.random.key(seed), position)
    return jax.random.categorical(key, logits / temperature)


def print_as_written(
    tokens: Iterable[int], tokenizer: CompiledTokenizer
) -> tuple[list[int], list[float]]:
    """Returns the tokens, and when each came. A character of several tokens waits for its last."""
    stream, written, times = tokenizer.decode_stream(), [], []
    for token in tokens:
        written.append(token)
        times.append(time.perf_counter())
        print(stream.step(token) or "", end="", flush=True)
    print(flush=True)
    return written, times
