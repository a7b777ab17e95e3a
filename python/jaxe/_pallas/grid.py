"""Runs a kernel's programs in order, the last axis of the grid fastest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxe._pallas.blocks import Block, BlockShape

Position = tuple[Array, ...]


@dataclass(frozen=True)
class Operand:
    """One of the kernel's inputs or outputs."""

    array: int  # an input and the output that it is aliased to have the same
    shape: BlockShape
    starts: Callable[[Position], Sequence[Any]]
    depth: int  # the block depends on no more than so many outer axes
    is_written: bool


@dataclass(frozen=True)
class Kernel:
    grid: Sequence[Any]
    operands: Sequence[Operand]
    # Takes and returns the operands' blocks and then the scratch.
    body: Callable[[Position, Sequence[Array]], Sequence[Array]]


# What the loops carry: arrays and blocks by their numbers, and the scratch.
State = tuple[dict[int, Array], dict[int, Array], list[Array]]


def run(kernel: Kernel, arrays: Sequence[Array], scratch: Sequence[Array]) -> list[Array]:
    """Returns the arrays as the kernel leaves them."""

    def block_at(operand: Operand, position: Position) -> Block:
        whole = (*position, *[jnp.int32(0)] * (len(kernel.grid) - len(position)))
        return Block(operand.shape, operand.starts(whole), arrays[operand.array].shape)

    def run_program(position: Position, state: State) -> State:
        changed, held, scratch = state
        blocks = [
            held[i]
            if each.is_written
            else block_at(each, position).read(changed.get(each.array, arrays[each.array]))
            for i, each in enumerate(kernel.operands)
        ]
        results = kernel.body(position, [*blocks, *scratch])
        return changed, {i: results[i] for i in held}, list(results[len(blocks) :])

    def run_from(position: Position, state: State) -> State:
        """A block that is written stays out of its array for as long as its place is the same."""
        changed, held, scratch = state
        entering = {
            i: block_at(each, position)
            for i, each in enumerate(kernel.operands)
            if each.is_written and each.depth == len(position)
        }
        numbers = {i: kernel.operands[i].array for i in entering}
        held = held | {i: block.read(changed[numbers[i]]) for i, block in entering.items()}
        if len(position) == len(kernel.grid):
            changed, held, scratch = run_program(position, (changed, held, scratch))
        else:
            changed, held, scratch = lax.fori_loop(
                0,
                kernel.grid[len(position)],
                lambda index, state: run_from((*position, jnp.int32(index)), state),
                (changed, held, scratch),
            )
        changed, held = dict(changed), dict(held)
        for i, block in reversed(entering.items()):  # an input wins over its aliased output
            changed[numbers[i]] = block.write(changed[numbers[i]], held.pop(i))
        return changed, held, scratch

    written = {each.array: arrays[each.array] for each in kernel.operands if each.is_written}
    changed = run_from((), (written, {}, list(scratch)))[0]
    return [changed.get(i, array) for i, array in enumerate(arrays)]
