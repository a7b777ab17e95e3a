"""Reads and writes one block of an array in place.

A block may overhang its array: it then reads zeros there, and those writes are dropped. Whatever
its start, no access leaves the array.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax.numpy as jnp
from jax import Array, lax


@dataclass(frozen=True)
class BlockShape:
    sizes: tuple[int, ...]
    squeezed: tuple[int, ...]  # the dimensions that the kernel does not see
    is_aligned: tuple[bool, ...]  # for each dimension: a block starts at a multiple of its size


def _with(items: tuple[Any, ...], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])


@dataclass(frozen=True)
class Block:
    shape: BlockShape
    extents: tuple[int, ...]  # of the array
    # The window is the part of the array that is nearest to the block.
    window: tuple[int, ...]
    corner: tuple[Array, ...]
    shifts: Mapping[int, Array]  # from the window to the block, where they can differ

    @classmethod
    def at(cls, shape: BlockShape, starts: Sequence[Any], extents: tuple[int, ...]) -> Self:
        corner, shifts = [], {}
        for dim, (size, extent) in enumerate(zip(shape.sizes, extents, strict=True)):
            start = jnp.asarray(starts[dim], jnp.int32)
            corner.append(jnp.clip(start, 0, max(extent - size, 0)))
            if not shape.is_aligned[dim]:
                shifts[dim] = jnp.clip(start - corner[dim], -size, size)
            elif extent > size and extent % size:
                shifts[dim] = jnp.where(start > corner[dim], jnp.int32(-extent % size), 0)
        return cls(shape, extents, tuple(map(min, shape.sizes, extents)), tuple(corner), shifts)

    def inside(self, dim: int) -> Self:
        """The same block, for where that shift is zero."""
        return replace(self, shifts={d: shift for d, shift in self.shifts.items() if d != dim})

    def at_edge(self, dim: int) -> Self:
        """The same block, for where it is not."""
        if not self.shape.is_aligned[dim]:
            return self
        length = self.extents[dim] % self.shape.sizes[dim]
        corner = _with(self.corner, dim, jnp.int32(self.extents[dim] - length))
        return replace(self.inside(dim), window=_with(self.window, dim, length), corner=corner)

    def zeros(self, dtype: Any) -> Array:
        return lax.squeeze(lax.full(self.shape.sizes, 0, dtype), self.shape.squeezed)

    def read(self, array: Array) -> Array:
        block = self._moved(self._slice(array), self.shape.sizes, 1)
        return lax.squeeze(block, self.shape.squeezed)

    def write(self, array: Array, block: Array) -> Array:
        """If it is aligned, this touches nothing of its neighbours, which others may be writing."""
        for dim, shift in self.shifts.items():
            if self.shape.is_aligned[dim]:
                ways = (
                    partial(Block.write, each) for each in (self.inside(dim), self.at_edge(dim))
                )
                written: Array = lax.cond(shift == 0, *ways, array, block)
                return written
        window = self._moved(lax.expand_dims(block, self.shape.squeezed), self.window, -1)
        for dim, shift in self.shifts.items():
            place = lax.broadcasted_iota(jnp.int32, self.window, dim) - shift
            is_inside = (place >= 0) & (place < self.shape.sizes[dim])
            window = lax.select(is_inside, window, self._slice(array))
        return lax.dynamic_update_slice(array, window, self.corner, allow_negative_indices=False)

    def _slice(self, array: Array) -> Array:
        return lax.dynamic_slice(array, self.corner, self.window, allow_negative_indices=False)

    def _moved(self, x: Array, sizes: tuple[int, ...], sign: int) -> Array:
        """`x[i + sign * shift]` at each index `i` of an array of these sizes."""
        if x.shape == sizes and not self.shifts:
            return x
        margins = [self.shape.sizes[dim] * (dim in self.shifts) for dim in range(x.ndim)]
        padding = [
            (margin, margin + size - extent, 0)
            for margin, size, extent in zip(margins, sizes, x.shape, strict=True)
        ]
        starts = [
            jnp.int32(margin) + sign * self.shifts.get(dim, 0) for dim, margin in enumerate(margins)
        ]
        padded = lax.pad(x, jnp.zeros((), x.dtype), padding)
        return lax.dynamic_slice(padded, starts, sizes, allow_negative_indices=False)
