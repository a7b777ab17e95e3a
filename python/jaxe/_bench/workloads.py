"""The rows that time programs: matmuls, attention and some workloads, each in growing sizes."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxe._bench import values
from jaxe._bench.programs import timed
from jaxe._bench.row import Row, Task, Work
from jaxe._bench.values import operand, real, skewed

_DTYPES = {
    "bf16": "bfloat16",
    "f32": "float32",
    "f16": "float16",
    "s8": "int8",
    "tf32": "float32",
    "f64": "float64",
}
_SAMPLED_ROWS = 64
_HEAD_WIDTH = 64


def _doubling(first: int, last: int) -> tuple[int, ...]:
    return tuple(1 << power for power in range(first.bit_length() - 1, last.bit_length()))


def _label(*sizes: int) -> str:
    return " x ".join(map(str, sizes))


def _streaming(*shape: int, passes: int) -> Work:
    """Of a program that must move an array of 4-byte elements that many times."""
    size = 4 * math.prod(shape)
    return Work(_label(*shape), bytes=passes * size, memory=3 * size)


def _numpy_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Random bytes give sums far below 2^24, so float32 is exact for them."""
    wide = np.float64 if a.dtype == np.float64 else np.float32
    return a.astype(wide) @ b.astype(wide)


def _matmul(kind: str, side: int) -> Task:
    dtype = _DTYPES[kind]
    run = timed(
        functools.partial(
            jnp.dot,
            precision="high" if kind == "tf32" else None,
            preferred_element_type="int32" if kind == "s8" else dtype,
        ),
        *[operand(dtype, side, side)] * 2,
        tolerance=values.TF32_TOLERANCE if kind == "tf32" else None,
        reference=_numpy_product,
        x64=kind == "f64",
        samples=_SAMPLED_ROWS,
    )
    memory = 3 * side**2 * max(jnp.dtype(dtype).itemsize, 2)
    return Task(run, Work(_label(side, side, side), 2 * side**3, kind, memory=memory))


def _matvec(side: int) -> Task:
    """What a language model does for each token."""
    inputs = real(side, side, dtype="bfloat16"), real(side, dtype="bfloat16")
    run = timed(jnp.dot, *inputs, reference=_numpy_product, samples=_SAMPLED_ROWS)
    return Task(run, Work(_label(side, side), bytes=2 * side**2, memory=4 * side**2))


def _attention(kind: str, length: int) -> Task:
    heads = 8

    def attend(qkv: Array) -> Array:
        q, k, v = jnp.unstack(qkv[:, :, :, None], axis=1)
        return jax.nn.dot_product_attention(q, k, v)

    # Inputs this large make each query prefer a few keys, so that the result is not a mere mean.
    run = timed(
        attend, real(heads, 3, length, _HEAD_WIDTH, dtype=_DTYPES[kind], scale=3), samples=2
    )
    scores = heads * length**2
    label = f"{heads} heads, {_label(length, _HEAD_WIDTH)}"
    return Task(run, Work(label, 4 * scores * _HEAD_WIDTH, kind, memory=6 * scores))


def _transformer(width: int) -> Task:
    """One layer's forward pass."""
    batch, length = max(width // 128, 2), width // 2

    def layer(x: Array, qkv: Array, out: Array, up: Array, down: Array) -> Array:
        def norm(x: Array) -> Array:
            return jax.nn.standardize(x.astype(jnp.float32)).astype(x.dtype)

        heads = (norm(x) @ qkv).reshape(len(x), length, 3, -1, _HEAD_WIDTH)
        x += jax.nn.dot_product_attention(*jnp.unstack(heads, axis=2)).reshape(x.shape) @ out
        return x + jax.nn.gelu(norm(x) @ up) @ down

    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    weights = [real(*shape, dtype="bfloat16", scale=shape[0] ** -0.5) for shape in shapes]
    run = timed(layer, real(batch, length, width, dtype="bfloat16"), *weights, samples=2)
    elements = batch * length * width
    operations = elements * (24 * width + 4 * length)
    memory = elements * (20 + 6 * length // _HEAD_WIDTH) + 24 * width**2
    return Task(run, Work(_label(batch, length, width), operations, "bf16", memory=memory))


def _training(width: int) -> Task:
    """The loss and the gradient of three dense layers."""
    batch = 2 * width

    def loss(weights: list[Array], x: Array) -> Array:
        y = x
        for each in weights:
            y = jnp.tanh(y @ each)
        return jnp.square(y - x).mean(1).mean()

    def step(x: Array, *weights: Array) -> Any:
        return jax.value_and_grad(loss)(list(weights), x)

    run = timed(step, real(batch, width), *[real(width, width, scale=2 * width**-0.5)] * 3)
    products = 8  # the first layer's input needs no gradient
    operations = products * 2 * batch * width**2
    return Task(run, Work(_label(batch, width), operations, "f32", memory=100 * width**2))


def _convolution(side: int) -> Task:
    """3 x 3 filters and a ReLU."""
    batch, channels = max(side // 2, 2), min(4 * side, 128)

    def layer(images: Array, filters: Array) -> Array:
        layouts = ("NHWC", "HWIO", "NHWC")
        sums = lax.conv_general_dilated(images, filters, (1, 1), "SAME", dimension_numbers=layouts)
        return jax.nn.relu(sums)

    shape = (batch, side, side, channels)
    inputs = real(*shape, dtype="bfloat16"), real(3, 3, channels, channels, dtype="bfloat16")
    elements = math.prod(shape)
    work = Work(_label(*shape), 18 * elements * channels, "bf16", memory=8 * elements)
    return Task(timed(layer, *inputs, samples=2), work)


def _softmax(side: int) -> Task:
    run = timed(jax.nn.softmax, real(side, side, scale=4), samples=_SAMPLED_ROWS)
    return Task(run, _streaming(side, side, passes=2))


def _column_sums(side: int) -> Task:
    run = timed(lambda x: x.sum(0), real(side, side), reference=lambda x: x.sum(0, np.float64))
    return Task(run, _streaming(side, side, passes=1))


def _stencil(side: int) -> Task:
    """Ten steps of the heat equation."""
    steps = 10

    def step(_: Array, x: Array) -> Array:
        wide = jnp.pad(x, 1)
        return 0.2 * (x + wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2])

    run = timed(lambda x: lax.fori_loop(0, steps, step, x), real(side, side))
    return Task(run, _streaming(side, side, passes=2 * steps))


def _fft(rows: int) -> Task:
    run = timed(jnp.fft.fft, real(rows, 1024), reference=np.fft.fft, samples=_SAMPLED_ROWS)
    return Task(run, _streaming(rows, 1024, passes=3)._replace(memory=rows * 1024 * 32))


def _sort(count: int) -> Task:
    run = timed(jnp.sort, real(count), reference=np.sort, tolerance=0)
    return Task(run, _streaming(count, passes=2))


def _histogram(count: int) -> Task:
    bins = 256
    run = timed(
        lambda x: jnp.bincount(x, length=bins),
        skewed(bins, count),
        reference=lambda x: np.bincount(x, minlength=bins),
    )
    return Task(run, _streaming(count, passes=1)._replace(memory=24 * count))


def rows() -> dict[str, Row]:
    sides, counts = _doubling(128, 8192), _doubling(1 << 14, 1 << 24)[::2]
    matmuls = {kind: Row("matmuls", functools.partial(_matmul, kind), sides) for kind in _DTYPES}
    attentions = {
        kind: Row("attention", functools.partial(_attention, kind), _doubling(64, 4096))
        for kind in ("bf16", "f32")
    }
    return {
        **{f"matmul_{kind}": row for kind, row in matmuls.items()},
        "matvec_bf16": Row("matmuls", _matvec, _doubling(256, 16384)),
        **{f"attention_{kind}": row for kind, row in attentions.items()},
        "transformer_bf16": Row("workloads", _transformer, _doubling(64, 1024)),
        "training_f32": Row("workloads", _training, _doubling(64, 1024)),
        "convolution_bf16": Row("workloads", _convolution, _doubling(8, 64)),
        "softmax_f32": Row("workloads", _softmax, sides),
        "column_sums_f32": Row("workloads", _column_sums, sides),
        "stencil_f32": Row("workloads", _stencil, _doubling(128, 4096)),
        "fft_c64": Row("workloads", _fft, _doubling(16, 16384)[::2]),
        # These pass over their arrays many times.
        "sort_f32": Row("workloads", _sort, counts, guessed_share=1e-3),
        "histogram_s32": Row("workloads", _histogram, counts, guessed_share=2e-4),
    }
