"""Gives blocks at an array's edges versions of the body of their own, which test for nothing."""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import TypeVar

from jax import lax

from jaxe._pallas.blocks import Block
from jaxe._pallas.kernel import Operand

T = TypeVar("T")
Blocks = dict[int, Block]  # by operand
Edge = list[tuple[int, int]]  # the operands and dimensions that overhang together

_MAX_EDGES = 2  # each doubles the versions


def _edges_of(blocks: Blocks, operands: Sequence[Operand]) -> list[Edge]:
    edges: defaultdict[Hashable, Edge] = defaultdict(list)
    for i, block in blocks.items():
        for dim in block.shifts:
            starts = operands[i].known_starts[dim]
            key: Hashable = i, dim
            if not block.shape.is_aligned[dim]:
                key = "halo"
            elif starts is not None:
                overhangs = starts + block.shape.sizes[dim] > block.extents[dim]
                key = overhangs.shape, overhangs.tobytes()
            edges[key].append((i, dim))
    return list(edges.values())


def _branch(edges: Sequence[Edge], blocks: Blocks, run: Callable[[Blocks], T]) -> T:
    if not edges:
        return run(blocks)

    def version(narrow: Callable[[Block, int], Block]) -> Callable[[], T]:
        narrowed = dict(blocks)
        for i, dim in edges[0]:
            narrowed[i] = narrow(narrowed[i], dim)
        return lambda: _branch(edges[1:], narrowed, run)

    is_inside = reduce(operator.and_, (blocks[i].shifts[dim] == 0 for i, dim in edges[0]))
    result: T = lax.cond(is_inside, version(Block.inside), version(Block.at_edge))
    return result


def run_in_versions(blocks: Blocks, operands: Sequence[Operand], run: Callable[[Blocks], T]) -> T:
    """The edges that most blocks share come first. The versions still test for any others."""
    edges = sorted(_edges_of(blocks, operands), key=len, reverse=True)
    return _branch(edges[:_MAX_EDGES], blocks, run)
