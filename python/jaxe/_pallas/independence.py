"""Which programs of a grid can run at once, and which blocks they write.

A declaration is believed only where nothing is known against it: on a TPU of one core, a kernel
that wrongly says "parallel" still runs in order.
"""

import math
from collections.abc import Sequence

import numpy as np

from jaxe._pallas.kernel import Axes, Kernel, Operand


def _block_counts(operand: Operand) -> list[int]:
    sizes = operand.shape.sizes
    return [max(-(-extent // size), 1) for extent, size in zip(operand.extents, sizes, strict=True)]


def _block_numbers(operand: Operand, grid_rank: int) -> np.ndarray:
    """Over the grid. A dimension whose start is unknown counts as its first block."""
    numbers = np.zeros((1,) * grid_rank, np.int64)
    dims = zip(operand.known_starts, operand.shape.sizes, _block_counts(operand), strict=True)
    for starts, size, count in dims:
        numbers = numbers * count + (0 if starts is None else np.clip(starts // size, 0, count - 1))
    return numbers


def _is_known(operand: Operand) -> bool:
    return all(starts is not None for starts in operand.known_starts)


def _have_own_blocks(operands: Sequence[Operand], axis: int, kernel: Kernel) -> bool:
    """Whether programs that differ along the axis are sure to touch different blocks."""
    first = operands[0]
    for each in operands:
        unknown = [[starts is None for starts in x.known_starts] for x in (each, first)]
        if each.shape != first.shape or unknown[0] != unknown[1]:
            return False
    numbers = np.stack(
        np.broadcast_arrays(*(_block_numbers(x, len(kernel.grid)) for x in operands))
    )
    length = kernel.grid[axis]
    if not isinstance(length, int) or numbers.shape[1 + axis] != length:
        return False
    by_index = np.moveaxis(numbers, 1 + axis, 0).reshape(length, -1)
    blocks, owners = np.unique(by_index, return_inverse=True)
    last_owner = np.empty(len(blocks), np.int64)
    indices = np.broadcast_to(np.arange(length)[:, None], by_index.shape).ravel()
    last_owner[owners.ravel()] = indices
    return bool((last_owner[owners.ravel()] == indices).all())


def _keeps_arrays_apart(kernel: Kernel, axis: int) -> bool:
    for written in (each for each in kernel.operands if each.is_written):
        if axis not in written.axes or not all(written.shape.is_aligned):
            return False
        if axis in kernel.declared_parallel:
            is_apart = not _is_known(written) or _have_own_blocks([written], axis, kernel)
        else:
            users = [x for x in kernel.operands if x.is_used and x.array == written.array]
            is_apart = _have_own_blocks(users, axis, kernel)
        if not is_apart:
            return False
    return True


def parallel_axes(kernel: Kernel) -> list[int]:
    """Programs that differ along any of these share neither blocks that change nor scratch."""
    is_empty = any(isinstance(size, int) and size == 0 for size in kernel.grid)
    if kernel.must_keep_order or is_empty:
        return []
    long = [axis for axis, size in enumerate(kernel.grid) if not isinstance(size, int) or size > 1]
    axes = [axis for axis in long if _keeps_arrays_apart(kernel, axis)]
    while undeclared := [axis for axis in axes if axis not in kernel.declared_parallel]:
        # Scratch passes from one program to the next, so only faster axes may carry it.
        slower = [axis for axis in long if axis < undeclared[-1]]
        if kernel.resets_scratch(frozenset(range(len(kernel.grid))).difference(axes, slower)):
            break
        axes.remove(undeclared[-1])
    return axes


def blocks_visited_once(operand: Operand, axes: Axes, kernel: Kernel) -> int | None:
    """How many blocks it has as these axes run, if that is known and none comes twice."""
    sizes = [kernel.grid[axis] for axis in axes]
    is_static = all(isinstance(size, int) for size in sizes)
    if not (is_static and _is_known(operand) and all(operand.shape.is_aligned)):
        return None
    count = len(np.unique(_block_numbers(operand, len(kernel.grid))))
    return count if count == math.prod(sizes) else None


def block_count(operand: Operand) -> int:
    return math.prod(_block_counts(operand))
