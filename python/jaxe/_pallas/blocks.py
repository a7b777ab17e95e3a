"""Reads and writes one block of an array in place.

A block may overhang its array: it then reads zeros there, and those writes are dropped. Whatever
its start, no access leaves the array.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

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
        self.shifts: dict[int, Array] = {}  # from the window to the block, where they can differ
        self._extents = extents
        for dim, (size, extent) in enumerate(zip(shape.sizes, extents, strict=True)):
            start = jnp.asarray(starts[dim], jnp.int32)
            self._corner.append(jnp.clip(start, 0, max(extent - size, 0)))
            if not shape.is_aligned[dim] or (extent > size and extent % size):
                self.shifts[dim] = jnp.clip(start - self._corner[dim], -size, size)

    def without_edges(self) -> Self:
        """The same block, for where all its shifts are zero."""
        block = copy.copy(self)
        block.shifts = {}
        return block

    def read(self, array: Array) -> Array:
        block = self._moved(self._slice(array), self._shape.sizes, 1)
        return lax.squeeze(block, self._shape.squeezed)

    def zeros(self, dtype: Any) -> Array:
        return lax.squeeze(lax.full(self._shape.sizes, 0, dtype), self._shape.squeezed)

    def write(self, array: Array, block: Array) -> Array:
        block = lax.expand_dims(block, self._shape.squeezed)
        if all(self._shape.is_aligned):
            window = lax.slice(block, [0] * block.ndim, self._window)
            return self._write_inside(array, window, self._corner, list(self.shifts))
        window = self._moved(block, self._window, -1)
        for dim, shift in self.shifts.items():
            place = lax.broadcasted_iota(jnp.int32, self._window, dim) - shift
            is_inside = (place >= 0) & (place < self._shape.sizes[dim])
            window = lax.select(is_inside, window, self._slice(array))
        return self._write_inside(array, window, self._corner, [])

    def _write_inside(self, array: Array, x: Array, corner: list[Array], dims: list[int]) -> Array:
        """Along these dimensions the last block is short. It touches nothing of its neighbours'."""
        if not dims:
            return lax.dynamic_update_slice(array, x, corner, allow_negative_indices=False)
        dim, others = dims[0], dims[1:]
        length = self._extents[dim] % x.shape[dim]
        last = [*corner[:dim], jnp.int32(self._extents[dim] - length), *corner[dim + 1 :]]
        written: Array = lax.cond(
            self.shifts[dim] > 0,
            lambda: self._write_inside(array, lax.slice_in_dim(x, 0, length, 1, dim), last, others),
            lambda: self._write_inside(array, x, corner, others),
        )
        return written

    def _slice(self, array: Array) -> Array:
        return lax.dynamic_slice(array, self._corner, self._window, allow_negative_indices=False)

    def _moved(self, x: Array, sizes: tuple[int, ...], sign: int) -> Array:
        """`x[i + sign * shift]` at each index `i` of an array of these sizes."""
        if x.shape == sizes and not self.shifts:
            return x
        margins = [self._shape.sizes[dim] * (dim in self.shifts) for dim in range(x.ndim)]
        padding = [
            (margin, margin + size - extent, 0)
            for margin, size, extent in zip(margins, sizes, x.shape, strict=True)
        ]
        starts = [
            jnp.int32(margin) + sign * self.shifts.get(dim, 0) for dim, margin in enumerate(margins)
        ]
        padded = lax.pad(x, jnp.zeros((), x.dtype), padding)
        return lax.dynamic_slice(padded, starts, sizes, allow_negative_indices=False)
