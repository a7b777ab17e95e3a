"""Matrices of 8-bit and 4-bit integers. Like any in a checkpoint, they have a row an output."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

GROUP = 32
# The levels that a group's largest weight may land on. Beyond -8 it is clipped, for finer steps.
PEAK_LEVELS = np.linspace(-9, -7, 9, dtype=np.float32)


class Int8(NamedTuple):
    values: Array
    scale: Array  # [output]


class Int4(NamedTuple):
    values: Array
    scale: Array  # [output, group of inputs]


Matrix = Array | Int8 | Int4


@jax.jit
def to_int8(matrix: Array) -> Int8:
    matrix = matrix.astype(jnp.float32)
    scale = (abs(matrix).max(-1) / 127).astype(jnp.bfloat16)
    return Int8(_levels(matrix, scale, -127, 127).astype(jnp.int8), scale)


@jax.jit
def to_int4(matrix: Array) -> Int4:
    """Tries several scales for each group, and keeps the one with the least squared error."""
    if matrix.shape[1] % GROUP:
        raise ValueError(f"int4 needs rows of a multiple of {GROUP} weights, not {matrix.shape[1]}")
    groups = matrix.astype(jnp.float32).reshape(len(matrix), -1, GROUP)
    # A scale may be negative, so that the largest weight is on the side that has eight levels.
    low, high = groups.min(-1), groups.max(-1)
    peak = jnp.where(high > -low, high, low)
    scales = (peak / PEAK_LEVELS[:, None, None]).astype(jnp.bfloat16)
    errors = jnp.square(_levels(groups, scales, -8, 7) * scales[..., None] - groups).sum(-1)
    scale = jnp.take_along_axis(scales, errors.argmin(0, keepdims=True), 0)[0]
    return Int4(_levels(groups, scale, -8, 7).reshape(matrix.shape).astype(jnp.int4), scale)


def _levels(rows: Array, scale: Array, lowest: int, highest: int) -> Array:
    return jnp.round(rows / jnp.where(scale == 0, 1, scale)[..., None]).clip(lowest, highest)


def project(x: Array, matrix: Matrix, dtype: DTypeLike | None = None) -> Array:
    """`x @ matrix.T`, as `dtype`. Call it under `jit`, so that only the integers are in memory."""
    if isinstance(matrix, Int8):
        w, scale = matrix
        return jnp.matmul(x, w.astype(x.dtype).T, preferred_element_type=dtype) * scale
    if isinstance(matrix, Int4):
        w, scale = matrix
        matrix = (w.astype(x.dtype).reshape(len(w), -1, GROUP) * scale[..., None]).reshape(w.shape)
    return jnp.matmul(x, matrix.T, preferred_element_type=dtype)


def rows(matrix: Array | Int8, indices: Array) -> Array:
    if isinstance(matrix, Int8):
        return matrix.values[indices].astype(matrix.scale.dtype) * matrix.scale[indices, None]
    return matrix[indices]
