"""A Pallas kernel, as far as running its grid is concerned."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import Array

from jaxe._pallas.blocks import BlockShape

Position = tuple[Array, ...]
Axes = frozenset[int]


@dataclass(frozen=True)
class Operand:
    """One of the kernel's inputs or outputs."""

    array: int  # an input and the output that it is aliased to have the same
    extents: tuple[int, ...]  # of that array
    shape: BlockShape
    starts: Callable[[Position], Sequence[Any]]
    # For each dimension, the starts over the whole grid, where they are known before the run.
    known_starts: Sequence[np.ndarray | None]
    axes: Axes  # those that its block may depend on
    is_used: bool
    is_written: bool


@dataclass(frozen=True)
class Kernel:
    grid: Sequence[Any]
    operands: Sequence[Operand]
    # Takes and returns the operands' blocks and then the scratch.
    body: Callable[[Position, Sequence[Array]], Sequence[Array]]
    new_scratch: Callable[[], list[Array]]
    # Whether a program that is the first along these axes sets all scratch before it reads any.
    resets_scratch: Callable[[Axes], bool]
    declared_parallel: Axes
    is_manual: bool  # it is one device's part, which the partitioner leaves alone
    must_keep_order: bool
    is_light: bool  # the body has neither a matmul nor a loop
