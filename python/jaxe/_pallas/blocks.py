"""Reads and writes one block of an array in place.

A block may overhang its array: it then reads zeros there, and those writes are dropped. Whatever
its start, no access leaves the array.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array, lax


@dataclass(frozen=True)
class BlockShape:
    sizes: tuple[int, ...]
    squeezed: tuple[int, ...]  # the dimensions that the kernel does not see
    is_aligned: tuple[bool, ...]  # for each dimension: a block starts at a multiple of its size


class Block:
    def __init__(self, shape: BlockShape, starts: Sequence[Any], extents: Sequence[int]) -> None:
        self._shape = shape
        # The window is the part of the array that is nearest to the block.
        self._window = tuple(map(min, shape.sizes, extents))
        self._corner: list[Array] = []
        self._shifts: dict[int, Array] = {}  # from the window to the block, where they can differ
        for dim, (size, extent) in enumerate(zip(shape.sizes, extents, strict=True)):
            start = jnp.asarray(starts[dim], jnp.int32)
            self._corner.append(jnp.clip(start, 0, max(extent - size, 0)))
            if not shape.is_aligned[dim] or (extent > size and extent % size):
                self._shifts[dim] = jnp.clip(start - self._corner[dim], -size, size)

    def read(self, array: Array) -> Array:
        block = self._moved(self._slice(array), self._shape.sizes, 1)
        return lax.squeeze(block, self._shape.squeezed)

    def write(self, array: Array, block: Array) -> Array:
        window = self._moved(lax.expand_dims(block, self._shape.squeezed), self._window, -1)
        for dim, shift in self._shifts.items():
            place = lax.broadcasted_iota(jnp.int32, self._window, dim) - shift
            is_inside = (place >= 0) & (place < self._shape.sizes[dim])
            window = lax.select(is_inside, window, self._slice(array))
        return lax.dynamic_update_slice(array, window, self._corner, allow_negative_indices=False)

    def _slice(self, array: Array) -> Array:
        return lax.dynamic_slice(array, self._corner, self._window, allow_negative_indices=False)

    def _moved(self, x: Array, sizes: tuple[int, ...], sign: int) -> Array:
        """`x[i + sign * shift]` at each index `i` of an array of these sizes."""
        if x.shape == sizes and not self._shifts:
            return x
        margins = [self._shape.sizes[dim] * (dim in self._shifts) for dim in range(x.ndim)]
        padding = [
            (margin, margin + size - extent, 0)
            for margin, size, extent in zip(margins, sizes, x.shape, strict=True)
        ]
        starts = [
            jnp.int32(margin) + sign * self._shifts.get(dim, 0)
            for dim, margin in enumerate(margins)
        ]
        padded = lax.pad(x, jnp.zeros((), x.dtype), padding)
        return lax.dynamic_slice(padded, starts, sizes, allow_negative_indices=False)
