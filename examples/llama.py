"""A transformer of Llama's architecture, with its weights under their published names."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import quantization

DTYPES = ("float32", "bfloat16", "int8", "int4")
EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
FINAL_NORM = "model.norm.weight"

Weights = dict[str, Any]  # arrays and quantised matrices, and any LoRA adapters
Cache = list[tuple[Array, Array]]  # each layer's keys and values: [batch, position, head, depth]


class Config(NamedTuple):
    vocabulary: int
    context: int
    width: int
    mlp_width: int
    heads: int
    key_heads: int
    depth: int
    layers: int
    epsilon: float
    rope_base: float
    is_tied: bool  # the embedding is also the last matrix


def read_config(settings: Mapping[str, Any]) -> Config:
    """From a config.json. Raises ValueError for a variant that `forward` would get wrong."""
    if settings.get("model_type") != "llama":
        raise ValueError(f"its type is {settings.get('model_type')}, not llama")
    rope = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    variants = {
        "scaled positions": rope.get("rope_type", rope.get("type", "default")) != "default",
        "biases": settings.get("attention_bias") or settings.get("mlp_bias"),
        "an activation other than SiLU": settings.get("hidden_act", "silu") != "silu",
    }
    for variant, is_used in variants.items():
        if is_used:
            raise ValueError(f"it has {variant}, which this example does not implement")
    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    return Config(
        vocabulary=settings["vocab_size"],
        context=settings["max_position_embeddings"],
        width=width,
        mlp_width=settings["intermediate_size"],
        heads=heads,
        key_heads=settings.get("num_key_value_heads") or heads,
        depth=settings.get("head_dim") or width // heads,
        layers=settings["num_hidden_layers"],
        epsilon=settings["rms_norm_eps"],
        rope_base=rope.get("rope_theta") or settings.get("rope_theta", 10000),
        is_tied=settings.get("tie_word_embeddings", False),
    )


def weight_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, queries, keys = (
        config.width,
        config.heads * config.depth,
        config.key_heads * config.depth,
    )
    block: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (config.mlp_width, width),
        "mlp.up_proj": (config.mlp_width, width),
        "mlp.down_proj": (width, config.mlp_width),
    }
    shapes = {
        f"model.layers.{i}.{name}.weight": shape
        for i in range(config.layers)
        for name, shape in block.items()
    }
    ends = [EMBEDDING] if config.is_tied else [EMBEDDING, HEAD]
    return shapes | dict.fromkeys(ends, (config.vocabulary, width)) | {FINAL_NORM: (width,)}


def convert(weights: Mapping[str, np.ndarray], dtype: str) -> Weights:
    """The weights in one of DTYPES. With integer matrices, the model computes in bfloat16."""

    def converted(name: str, weight: np.ndarray) -> Any:
        if not dtype.startswith("int"):
            return weight.astype(dtype, copy=False)
        if weight.ndim == 1:
            return weight.astype(jnp.bfloat16, copy=False)
        # Errors in the last matrix go straight into the logits, so it keeps 8 bits.
        if dtype == "int8" or name in (EMBEDDING, HEAD):
            return quantization.to_int8(weight)
        return quantization.to_int4(weight)

    return {name: converted(name, weight) for name, weight in weights.items()}


def empty_cache(config: Config, weights: Weights, length: int) -> Cache:
    """For one sequence, on the weights' device."""
    like, shape = weights[FINAL_NORM], (1, length, config.key_heads, config.depth)

    def zeros() -> Array:
        return jax.device_put(np.zeros(shape, like.dtype), like.sharding, may_alias=False)

    return [(zeros(), zeros()) for _ in range(config.layers)]


def forward(
    config: Config, weights: Weights, tokens: Array, cache: Cache | None = None, start: int = 0
) -> tuple[Array, Cache]:
    """The state after each of `tokens`, and the cache with their keys and values at `start`."""
    batch, length = tokens.shape
    positions = start + jnp.arange(length)
    frequencies = config.rope_base ** -(np.arange(0, config.depth, 2) / config.depth)
    angles = positions[:, None, None] * frequencies.astype(np.float32)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    is_past = jnp.arange(cache[0][0].shape[1] if cache else length) <= positions[:, None]

    def dense(name: str, x: Array) -> Array:
        y = quantization.project(x, weights[f"{name}.weight"])
        if f"{name}.lora_A.weight" in weights:
            down, up = (weights[f"{name}.lora_{half}.weight"].astype(x.dtype) for half in "AB")
            y += x @ down.T @ up.T
        return y

    def normalize(name: str, x: Array) -> Array:
        wide = x.astype(jnp.float32)
        wide *= lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + config.epsilon)
        return wide.astype(x.dtype) * weights[f"{name}.weight"]

    def rotate(x: Array) -> Array:
        a, b = jnp.split(x, 2, axis=-1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    x = quantization.rows(weights[EMBEDDING], tokens)
    new_cache = []
    for i in range(config.layers):
        layer = f"model.layers.{i}"
        h = normalize(f"{layer}.input_layernorm", x)
        queries, keys, values = (
            dense(f"{layer}.self_attn.{part}_proj", h).reshape(batch, length, -1, config.depth)
            for part in "qkv"
        )
        queries, keys = rotate(queries), rotate(keys)
        if cache:
            keys = lax.dynamic_update_slice_in_dim(cache[i][0], keys, start, axis=1)
            values = lax.dynamic_update_slice_in_dim(cache[i][1], values, start, axis=1)
        new_cache.append((keys, values))
        attended = jax.nn.dot_product_attention(queries, keys, values, mask=is_past[None, None])
        x += dense(f"{layer}.self_attn.o_proj", attended.reshape(batch, length, -1))
        h = normalize(f"{layer}.post_attention_layernorm", x)
        h = jax.nn.silu(dense(f"{layer}.mlp.gate_proj", h)) * dense(f"{layer}.mlp.up_proj", h)
        x += dense(f"{layer}.mlp.down_proj", h)
    return normalize("model.norm", x), new_cache


def logits(config: Config, weights: Weights, states: Array) -> Array:
    """In float32. Apart from `forward`, because a prompt needs them only for its last token."""
    return quantization.project(states, weights[EMBEDDING if config.is_tied else HEAD], jnp.float32)
