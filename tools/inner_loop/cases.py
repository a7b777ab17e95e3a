"""The matmuls and convolutions that are counted, each with the least bound that passes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct

from tools.inner_loop.cost_model import Work

N, ROWS, IMAGES = 4096, 14336, (64, 28, 28, 128)
TOKENS, WIDTH, VOCABULARY = 4096, 768, 50257
BF16, F32 = jnp.bfloat16, jnp.float32
MAIN_FLOOR, FLOOR = 0.7, 0.5

Operand = tuple[tuple[int, ...], Any]


@dataclass(frozen=True)
class Case:
    about: str
    function: Callable[..., Array]
    arguments: list[Operand]
    work: Work
    floor: float | None


def dense_layer(dtype: Any) -> Case:
    def layer(x: Array, weights: Array, bias: Array) -> Array:
        sums = jnp.dot(x, weights, preferred_element_type=F32)
        return jax.nn.gelu(sums + bias).astype(x.dtype)

    work = Work(jnp.dtype(dtype).name, N**3, 3 * N * N * jnp.dtype(dtype).itemsize)
    arguments: list[Operand] = [((N, N), dtype), ((N, N), dtype), ((N,), F32)]
    return Case(f"{N} x {N} x {N}, bias, GELU", layer, arguments, work, MAIN_FLOOR)


def product(
    dtype: Any,
    sizes: tuple[int, ...] = (N, N, N),
    transposed: str = "",
    *,
    tf32: bool = False,
    floor: float | None = FLOOR,
) -> Case:
    """`sizes` are any batch, then rows, depth and columns. `transposed` holds a, b or both."""
    *batch, rows, depth, columns = sizes
    result = jnp.dtype(jnp.int32 if dtype == jnp.int8 else dtype)

    def multiply(a: Array, b: Array) -> Array:
        a, b = a.mT if "a" in transposed else a, b.mT if "b" in transposed else b
        return jnp.matmul(a, b, precision="high" if tf32 else None, preferred_element_type=result)

    left = (depth, rows) if "a" in transposed else (rows, depth)
    right = (columns, depth) if "b" in transposed else (depth, columns)
    size = (rows + columns) * depth * jnp.dtype(dtype).itemsize + rows * columns * result.itemsize
    work = Work(
        "tf32" if tf32 else jnp.dtype(dtype).name, math.prod(sizes), math.prod(batch) * size
    )
    formula = " @ ".join(f"{name}.T" if name in transposed else name for name in "ab")
    about = " x ".join(map(str, sizes)) + (f", `{formula}`" if transposed else "")
    return Case(about, multiply, [((*batch, *left), dtype), ((*batch, *right), dtype)], work, floor)


def convolution(stride: int = 1, dilation: int = 1, groups: int = 1) -> Case:
    """With 3 x 3 filters, and a result of the shape `IMAGES`."""
    batch, height, width, channels = IMAGES
    images = (batch, height * stride, width * stride, channels)
    filters = (3, 3, channels // groups, channels)
    convolve = partial(
        jax.lax.conv_general_dilated,
        window_strides=(stride, stride),
        padding="SAME",
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=groups,
    )
    macs = math.prod(IMAGES) * math.prod(filters[:3])
    work = Work("bfloat16", macs, 2 * (math.prod(images) + math.prod(IMAGES)))
    settings = {"stride": stride, "dilation": dilation, "groups": groups}
    about = f"3 x 3 on {' x '.join(map(str, images))}"
    about += "".join(f", {name} {value}" for name, value in settings.items() if value > 1)
    return Case(about, convolve, [(images, BF16), (filters, BF16)], work, FLOOR)


def channels_first() -> Case:
    """In JAX's default layout."""
    batch, height, width, channels = IMAGES
    images, filters = (batch, channels, height, width), (channels, channels, 3, 3)
    convolve = partial(jax.lax.conv, window_strides=(1, 1), padding="SAME")
    size = 2 * (math.prod(images) + math.prod(IMAGES))
    work = Work("bfloat16", math.prod(IMAGES) * 9 * channels, size)
    about = f"3 x 3 on {' x '.join(map(str, images))}, channels first"
    return Case(about, convolve, [(images, BF16), (filters, BF16)], work, FLOOR)


def with_relu(case: Case, floor: float) -> Case:
    def layer(*operands: Array) -> Array:
        return jax.nn.relu(case.function(*operands))

    return replace(case, about=f"{case.about}, ReLU", function=layer, floor=floor)


def gradient(case: Case, operand: int, name: str) -> Case:
    """For one of two operands, as JAX derives it. The work is that of the case itself."""
    shapes = [ShapeDtypeStruct(*each) for each in case.arguments]
    result = jax.eval_shape(case.function, *shapes)

    def backward(cotangent: Array, other: Array) -> Array:
        def forward(x: Array) -> Array:
            return case.function(other, x) if operand else case.function(x, other)

        return jax.linear_transpose(forward, shapes[operand])(cotangent)[0]

    arguments = [(result.shape, result.dtype), case.arguments[1 - operand]]
    return Case(f"{case.about}: gradient of {name}", backward, arguments, case.work, case.floor)


def quantized_matvec() -> Case:
    def multiply(x: Array, weights: Array, scales: Array) -> Array:
        groups = weights.reshape(*scales.shape, -1).astype(x.dtype) * scales[..., None]
        sums = jnp.dot(groups.reshape(weights.shape), x, preferred_element_type=F32)
        return sums.astype(x.dtype)

    arguments: list[Operand] = [((N,), BF16), ((ROWS, N), jnp.int4), ((ROWS, N // 128), BF16)]
    work = Work("bfloat16", ROWS * N, ROWS * (N // 2 + N // 128 * 2))
    return Case(f"{ROWS} x {N}, a scale for 128 weights", multiply, arguments, work, MAIN_FLOOR)


def attention(size: int, *, is_causal: bool = False, is_gradient: bool = False) -> Case:
    """Counts the multiply-adds that no algorithm saves: none for masked or recomputed scores."""
    shape = (1, TOKENS, 32, size)
    forward = partial(jax.nn.dot_product_attention, is_causal=is_causal)

    def backward(cotangent: Array, *inputs: Array) -> Array:
        return jnp.stack(jax.vjp(forward, *inputs)[1](cotangent))

    matmuls, arrays = (6, 7) if is_gradient else (2, 4)
    macs = matmuls * math.prod(shape) * TOKENS // (2 if is_causal else 1)
    work = Work("bfloat16", macs, 2 * arrays * math.prod(shape))
    about = f"{TOKENS} tokens, 32 heads of {size}" + ", causal" * is_causal
    if is_gradient:
        return Case(f"{about}: gradients", backward, [(shape, BF16)] * 4, work, None)
    return Case(about, forward, [(shape, BF16)] * 3, work, None)


LOGITS = product(BF16, (TOKENS, WIDTH, VOCABULARY), "b")
CASES = {
    "matmul_bf16": dense_layer(BF16),
    "matmul_f32": dense_layer(F32),
    "conv_bf16": with_relu(convolution(), MAIN_FLOOR),
    "matmul_bf16_tn": product(BF16, transposed="a"),
    "matmul_bf16_nt": product(BF16, transposed="b"),
    "matmul_bf16_tt": product(BF16, transposed="ab"),
    "matmul_f32_tn": product(F32, transposed="a"),
    "matmul_f32_nt": product(F32, transposed="b"),
    "matmul_f32_tt": product(F32, transposed="ab"),
    "matmul_3000": product(BF16, (3000, 3000, 3000)),
    "matmul_odd": product(BF16, (3001, 3003, 2999)),
    "logits": LOGITS,
    "logits_grad_x": gradient(LOGITS, 0, "`a`"),
    "logits_grad_embedding": gradient(LOGITS, 1, "`b`"),
    "matmul_batched": product(BF16, (16, 1024, 1024, 1024)),
    "matmul_f16": product(jnp.float16),
    "matmul_int8": product(jnp.int8),
    "matmul_tf32": product(F32, tf32=True),
    "matmul_f64": product(jnp.float64),
    "conv_strided": convolution(stride=2),
    "conv_dilated": convolution(dilation=2),
    "conv_grouped": convolution(groups=4),
    "conv_nchw": channels_first(),
    "conv_grad_images": gradient(convolution(), 0, "the images"),
    "conv_grad_filters": gradient(convolution(), 1, "the filters"),
    "few_rows": product(BF16, (8, N, ROWS), floor=None),
    "few_columns": product(BF16, (ROWS, N, 8), floor=None),
    "deep_k": product(BF16, (128, 65536, 128), floor=None),
    "matvec_int4": quantized_matvec(),
    "attention": attention(128),
    "attention_64": attention(64),
    "attention_causal": attention(128, is_causal=True),
    "attention_grad": attention(128, is_gradient=True),
}
