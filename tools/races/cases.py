"""A small program for each kind of GPU kernel, as a function and its arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl

Case = tuple[Any, ...]

RANDOM = np.random.default_rng(0)
LONG_LIST = 4200  # so many updates of a scatter are applied in pieces
# The type of the operands, and the options of a product.
PRODUCT_TYPES: dict[str, tuple[Any, dict[str, Any]]] = {
    "f32": (jnp.float32, {}),
    "bf16": (jnp.bfloat16, {"preferred_element_type": jnp.float32}),
    "f16": (jnp.float16, {"preferred_element_type": jnp.float32}),
    "int8": (jnp.int8, {"preferred_element_type": jnp.int32}),
    "tf32": (jnp.float32, {"precision": "high"}),
}


def real(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def whole(below: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(0, below, shape, np.int32)


def exact(dtype: Any, *shape: int) -> np.ndarray:
    """Small whole numbers, whose products and sums no type rounds."""
    return (whole(7, *shape) - 3).astype(dtype)


def skewed(below: int, count: int) -> np.ndarray:
    """Nine in ten are the same."""
    return np.where(RANDOM.random(count) < 0.9, 1, whole(below, count)).astype(np.int32)


def in_blocks(x: jax.Array, y: jax.Array) -> jax.Array:
    """A Pallas kernel, whose last block overhangs."""

    def plain(x: jax.Array, y: jax.Array) -> jax.Array:
        product = jnp.dot(x, y, preferred_element_type=jnp.float32)
        return product - product.max(1, keepdims=True)

    def body(x: Any, y: Any, out: Any) -> None:
        out[...] = plain(x[...], y[...])

    rows = pl.BlockSpec((16, 32), lambda i: (i, 0))
    kernel = pl.pallas_call(
        body,
        jax.ShapeDtypeStruct(x.shape, jnp.float32),
        grid=(pl.cdiv(len(x), 16),),
        in_specs=[rows, pl.BlockSpec()],
        out_specs=rows,
    )
    return lax.platform_dependent(x, y, cpu=plain, default=kernel)


def overlapping(x: jax.Array, starts: jax.Array, windows: jax.Array) -> jax.Array:
    return lax.scatter_add(x, starts, windows, lax.ScatterDimensionNumbers((1,), (), (0,)))


def pool(x: jax.Array) -> jax.Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 3), (2, 2), "SAME").sum()


def shift_in_place(x: jax.Array) -> jax.Array:
    return lax.fori_loop(0, 3, lambda i, x: lax.dynamic_update_slice(x, x[:500] + 1, (i + 1,)), x)


def relax(x: jax.Array) -> jax.Array:
    return lax.while_loop(lambda x: x.max() > 0.5, lambda x: (jnp.roll(x, 1) + x[::-1]) / 3, x)


def decode(query: jax.Array, keys: jax.Array, values: jax.Array, seen: jax.Array) -> jax.Array:
    mask = jnp.arange(len(keys)) < seen
    return jax.nn.dot_product_attention(query, keys, values, mask=mask)


def causal_loss(heads: jax.Array) -> jax.Array:
    return jnp.sin(jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)).sum()


def branch(x: jax.Array) -> jax.Array:
    return lax.cond(x[0] > 0, jnp.flip, lambda x: x - x.max(), x)


def skewed_scatter(method: str, *window: int) -> Case:
    def scatter(x: jax.Array, indices: jax.Array, updates: jax.Array) -> jax.Array:
        return getattr(x.at[indices], method)(updates)

    updates = exact(np.float32, LONG_LIST, *window)
    return scatter, exact(np.float32, 40, *window), skewed(40, LONG_LIST), updates


def matmul(kind: str, formula: str, **sizes: int) -> Case:
    dtype, options = PRODUCT_TYPES[kind]
    operands = formula.partition("->")[0].split(",")
    arrays = [exact(dtype, *(sizes[letter] for letter in letters)) for letters in operands]
    return partial(jnp.einsum, formula, **options), *arrays


def fused_matmul(kind: str) -> Case:
    dtype, options = PRODUCT_TYPES[kind]

    def layer(x: jax.Array, w: jax.Array, bias: jax.Array) -> jax.Array:
        return jax.nn.relu(jnp.dot(jnp.abs(x) - 1, w * 2, **options) + bias)

    return layer, exact(dtype, 48, 96), exact(dtype, 96, 64), exact(dtype, 64)


def convolution(kind: str, gradient: int | None = None, groups: int = 1, **window: Any) -> Case:
    dtype = PRODUCT_TYPES[kind][0]

    def convolve(images: jax.Array, filters: jax.Array) -> jax.Array:
        return lax.conv_general_dilated(
            images,
            filters,
            padding="SAME",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=groups,
            **{"window_strides": (1, 1), **window},
        )

    def pull_back(images: jax.Array, filters: jax.Array) -> jax.Array:
        result, backward = jax.vjp(convolve, images, filters)
        return backward(jnp.sign(result))[gradient]

    function = convolve if gradient is None else pull_back
    return function, exact(dtype, 2, 7, 7, 16), exact(dtype, 3, 3, 16 // groups, 16 * groups)


def products(kind: str) -> dict[str, Case]:
    # K spans several steps, so that both buffers in local memory are written again.
    cube = {"m": 64, "n": 64, "k": 160}
    return {
        "matmul_nn": matmul(kind, "mk,kn->mn", **cube),
        "matmul_nt": matmul(kind, "mk,nk->mn", **cube),
        "matmul_tn": matmul(kind, "km,kn->mn", **cube),
        "matmul_tt": matmul(kind, "km,nk->mn", **cube),
        "matmul_batched": matmul(kind, "bmk,bkn->bmn", b=3, m=32, n=32, k=96),
        "matmul_odd": matmul(kind, "mk,kn->mn", m=67, n=45, k=131),
        "matmul_few_rows": matmul(kind, "mk,kn->mn", m=4, n=160, k=192),
        "matmul_few_columns": matmul(kind, "mk,kn->mn", m=160, n=4, k=192),
        "matmul_deep": matmul(kind, "mk,kn->mn", m=16, n=16, k=2100),
        "matmul_fused": fused_matmul(kind),
    }


def convolutions(kind: str) -> dict[str, Case]:
    return {
        "conv": convolution(kind),
        "conv_strided": convolution(kind, window_strides=(2, 2)),
        "conv_dilated": convolution(kind, rhs_dilation=(2, 2)),
        "conv_grouped": convolution(kind, groups=2),
        "conv_grad_images": convolution(kind, gradient=0, window_strides=(2, 2)),
        "conv_grad_filters": convolution(kind, gradient=1),
    }


def of_types(family: Callable[[str], dict[str, Case]], *kinds: str) -> dict[str, Case]:
    return {f"{name}_{kind}": case for kind in kinds for name, case in family(kind).items()}


CASES: dict[str, Case] = {
    "reverse_in_place": (lambda x: jnp.sin(x)[::-1] + jnp.sin(x), real(3000)),
    "transpose": (lambda x: x.T + x, real(70, 70)),
    "sum": (jnp.sum, real(20_000)),
    "column_argmax": (lambda x: x.argmax(0), real(300, 20)),
    "softmax": (jax.nn.softmax, real(9, 700)),
    "softmax_short_last_block": (jax.nn.softmax, real(263, 10)),
    "norm_gradient": (jax.grad(lambda x: jnp.sin(jax.nn.standardize(x)).sum()), real(12, 300)),
    "matmul_tanh": (lambda x, y: jnp.tanh(x @ y), real(130, 80), real(80, 130)),
    "matmul_two_outputs": (lambda x, y: (z := x @ y, jnp.tanh(z)), real(70, 40), real(40, 70)),
    "conv_channels_first": (
        lambda x, w: lax.conv(x, w, (1, 1), "SAME"),
        real(1, 8, 14, 14),
        real(70, 8, 3, 3),
    ),
    "attention": (jax.nn.dot_product_attention, *[real(40, 2, 16)] * 3),
    "attention_gradient": (jax.grad(causal_loss), real(130, 1, 16) / 2),
    "decoding": (decode, real(1, 4, 16), real(600, 2, 16), real(600, 2, 16), np.int32(300)),
    "matvec": (jnp.dot, exact(jnp.bfloat16, 70), exact(jnp.bfloat16, 70, 1024)),
    "pool_gradient": (jax.grad(pool), real(30, 30)),
    "cumsum": (jnp.cumsum, real(9000)),
    "cummax_rows": (lambda x: lax.cummax(x, 1), real(7, 600)),
    "argsort": (jnp.argsort, real(4500)),
    "radix_sort": (jnp.argsort, exact(np.int8, 4500)),
    "top_k_long": (lambda x: lax.top_k(x, 5), real(9000)),
    "embedding_gradient": (
        lambda i, rows: jnp.zeros((300, 16)).at[i].add(rows),
        skewed(300, 1100),
        exact(np.float32, 1100, 16),
    ),
    "guarded_loop": (relax, real(6000)),
    "guarded_branches": (branch, real(6000)),
    "side_by_side": (
        lambda *leaves: [x * x.sum() for x in leaves],
        real(300),
        real(300),
        real(5000),
    ),
    "sort_rows": (jnp.sort, real(13, 37)),
    "top_k": (lambda x: lax.top_k(x, 5), real(3, 300)),
    "scatter_add": (lambda x, i, u: x.at[i].add(u), real(20, 8), whole(20, 300), real(300, 8)),
    "scatter_set": (lambda x, i: x.at[i].set(1.0), real(50), whole(50, 200)),
    "scatter_overlap": (overlapping, real(400), whole(100, 9, 1), real(9, 300)),
    "scatter_bytes": (lambda x, i: x.at[i].max(3), whole(5, 99).astype(np.int8), whole(99, 60)),
    "shift_in_place": (shift_in_place, real(600)),
    "while_kernel": (relax, real(300)),
    "scan_kernel": (
        lambda w, x: lax.scan(lambda h, x: (jnp.tanh(w @ h + x),) * 2, x[0], x),
        real(24, 24) / 5,
        real(5, 24),
    ),
    "pallas": (in_blocks, exact(jnp.bfloat16, 40, 32), exact(jnp.bfloat16, 32, 32)),
    "fft": (jnp.fft.fft, real(3, 512)),
    "cholesky": (lambda x: jnp.linalg.cholesky(x @ x.mT + 8 * jnp.eye(8)), real(5, 8, 8)),
    "fft_columns": (jnp.fft.fft2, real(60, 20)),
    "cholesky_blocked": (lambda x: jnp.linalg.cholesky(x + 30 * jnp.eye(70)), real(70, 70)),
    "lu_blocked": (lambda x: lax.linalg.lu(x + 30 * jnp.eye(70))[0], real(70, 70)),
    "qr": (lambda x: jnp.linalg.qr(x + 9 * jnp.eye(40, 20), mode="r"), real(2, 40, 20)),
    "solve": (lambda x: jnp.linalg.solve(x + 9 * jnp.eye(6), x), real(4, 6, 6)),
    "histogram": (partial(jnp.bincount, length=2), whole(2, LONG_LIST)),
    "histogram_skewed": (partial(jnp.bincount, length=300), skewed(300, LONG_LIST)),
    "scatter_skewed_rows": skewed_scatter("add", 3),
    "scatter_skewed_max": skewed_scatter("max"),
    "scatter_skewed_set": skewed_scatter("set"),
    "segment_sum_sorted": (
        partial(jax.ops.segment_sum, num_segments=30, indices_are_sorted=True),
        exact(np.float32, 20_000),
        np.sort(skewed(30, 20_000)),
    ),
    **of_types(products, "f32", "bf16", "int8"),
    **of_types(convolutions, "f32", "bf16"),
    "matmul_nn_f16": products("f16")["matmul_nn"],
    "matmul_nn_tf32": products("tf32")["matmul_nn"],
    "matmul_large_bf16": matmul("bf16", "mk,kn->mn", m=256, n=256, k=128),
    "matmul_large_f32": matmul("f32", "mk,kn->mn", m=128, n=128, k=64),
}
