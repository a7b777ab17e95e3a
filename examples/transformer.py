"""A transformer of GPT-2's architecture, with its weights under their published names."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from generation import sample

Weights = dict[str, Array]
Cache = list[tuple[Array, Array]]  # each layer's keys and values: [batch, head, position, depth]


class Config(NamedTuple):
    vocabulary: int
    context: int
    width: int
    heads: int
    layers: int
    epsilon: float = 1e-5


def weight_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width = config.width
    block: dict[str, tuple[int, ...]] = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    parts = {f"h.{i}.{name}": shape for i in range(config.layers) for name, shape in block.items()}
    parts["ln_f"] = (width,)
    return {
        "wte.weight": (config.vocabulary, width),
        "wpe.weight": (config.context, width),
        **{f"{name}.weight": shape for name, shape in parts.items()},
        **{f"{name}.bias": shape[-1:] for name, shape in parts.items()},
    }


def initial_weights(config: Config, rng: np.random.Generator) -> dict[str, np.ndarray]:
    def initial(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) == 2:
            return rng.normal(0, 0.05, shape).astype(np.float32)
        return np.full(shape, name.endswith(".weight"), np.float32)

    return {name: initial(name, shape) for name, shape in weight_shapes(config).items()}


def cast(weights: Weights, dtype: str) -> Weights:
    return {name: weight.astype(dtype) for name, weight in weights.items()}


def forward(
    config: Config, weights: Weights, tokens: Array, cache: Cache | None = None, start: int = 0
) -> tuple[Array, Cache]:
    """The logits after each of `tokens`, and the cache with their keys and values at `start`.

    Computes in the weights' type. Logits are float32: bfloat16 would round GPT-2's to halves.
    """
    batch, length = tokens.shape
    positions = start + jnp.arange(length)

    def dense(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalize(name: str, x: Array) -> Array:
        x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + config.epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][positions]
    new_cache = []
    for i in range(config.layers):
        projected = dense(f"h.{i}.attn.c_attn", normalize(f"h.{i}.ln_1", x))
        by_head = projected.reshape(batch, length, 3, config.heads, -1)
        queries, keys, values = by_head.transpose(2, 0, 3, 1, 4)
        if cache:
            keys = lax.dynamic_update_slice_in_dim(cache[i][0], keys, start, axis=2)
            values = lax.dynamic_update_slice_in_dim(cache[i][1], values, start, axis=2)
        new_cache.append((keys, values))
        scores = queries @ keys.mT * queries.shape[-1] ** -0.5
        is_past = jnp.arange(keys.shape[2]) <= positions[:, None]
        attended = jax.nn.softmax(jnp.where(is_past, scores, -jnp.inf)) @ values
        x += dense(f"h.{i}.attn.c_proj", attended.swapaxes(1, 2).reshape(x.shape))
        hidden = jax.nn.gelu(dense(f"h.{i}.mlp.c_fc", normalize(f"h.{i}.ln_2", x)))
        x += dense(f"h.{i}.mlp.c_proj", hidden)
    x = normalize("ln_f", x)
    return jnp.matmul(x, weights["wte.weight"].T, preferred_element_type=jnp.float32), new_cache


def generate(
    config: Config,
    weights: Weights,
    prompt: Sequence[int],
    count: int,
    temperature: float = 0,
    seed: int = 0,
) -> Iterator[int]:
    """The next `count` tokens, on the weights' device. At temperature 0 each is the likeliest."""
    shape = (1, config.heads, len(prompt) + count, config.width // config.heads)
    embedding = weights["wte.weight"]
    zeros = partial(jax.device_put, np.zeros(shape, embedding.dtype), embedding.sharding)
    cache = [(zeros(may_alias=False), zeros(may_alias=False)) for _ in range(config.layers)]
    tokens, start = jnp.array([prompt], device=embedding.sharding), 0
    for _ in range(count):
        token, cache = _next_token(config, temperature, weights, tokens, cache, start, seed)
        tokens, start = token, start + tokens.shape[1]
        yield token.item()


@partial(jax.jit, static_argnames=("config", "temperature"), donate_argnames="cache")
def _next_token(
    config: Config,
    temperature: float,
    weights: Weights,
    tokens: Array,
    cache: Cache,
    start: int,
    seed: int,
) -> tuple[Array, Cache]:
    logits, cache = forward(config, weights, tokens, cache, start)
    return sample(logits[:, -1:], temperature, seed, start), cache
