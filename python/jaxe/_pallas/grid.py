"""Runs a grid: one parallel loop over its independent axes, round the others in order."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array, ShapeDtypeStruct, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxe._pallas import edges, independence
from jaxe._pallas.blocks import Block
from jaxe._pallas.kernel import Kernel, Operand

T = TypeVar("T")
Indices = Mapping[int, Array]  # by axis


class State(NamedTuple):
    """What the loops carry."""

    arrays: dict[int, Array]  # those that change
    blocks: dict[int, Array]  # by operand: those that are out of their arrays for now
    scratch: list[Array]


def _in_parallel(count: Any, body: Callable[[Array, T], T], state: T, *, is_manual: bool) -> T:
    def trip(carry: tuple[Array, T]) -> tuple[Array, T]:
        with set_xla_metadata(jaxe_parallel="false"):
            return carry[0] + 1, body(*carry)

    with set_xla_metadata(jaxe_parallel="true", jaxe_manual=str(is_manual).lower()):
        return lax.while_loop(lambda carry: carry[0] < count, trip, (jnp.int32(0), state))[1]


def _never_read(x: Array) -> Array:
    with set_xla_metadata(jaxe_overwritten="true"):
        marked: Array = lax.optimization_barrier(x)
    return marked


class _Loops:
    def __init__(self, kernel: Kernel, inputs: Sequence[Array]) -> None:
        self._kernel = kernel
        self._inputs = inputs
        self._parallel = independence.parallel_axes(kernel)
        in_order = [[axis] for axis in range(len(kernel.grid)) if axis not in self._parallel]
        # The axes of each loop, from the outermost.
        self._levels = [self._parallel, *in_order] if self._parallel else in_order
        self._fresh_blocks = {
            i: self._count_fresh_blocks(each) for i, each in enumerate(kernel.operands)
        }

    def run(self, outputs: Sequence[ShapeDtypeStruct]) -> list[Array]:
        written = {each.array: i for i, each in enumerate(self._kernel.operands) if each.is_written}
        arrays = list(self._inputs)
        for number, output in enumerate(outputs, len(arrays)):
            zeros = lax.full(output.shape, 0, output.dtype)
            is_overwritten = number in written and self._covers_its_array(written[number])
            arrays.append(_never_read(zeros) if is_overwritten else zeros)
        self._inputs = arrays
        scratch = [] if self._parallel else self._kernel.new_scratch()
        changed = self._run_from(0, {}, State({i: arrays[i] for i in written}, {}, scratch)).arrays
        return [changed.get(i, array) for i, array in enumerate(arrays)]

    def _depth(self, operand: Operand) -> int:
        """Its block stays the same inside so many loops."""
        levels = enumerate(self._levels, 1)
        return max((depth for depth, axes in levels if operand.axes.intersection(axes)), default=0)

    def _count_fresh_blocks(self, operand: Operand) -> int | None:
        """None unless each block is new, so that the array has nothing to give it."""
        if not operand.is_written or operand.array < len(self._inputs):
            return None
        axes = frozenset(axis for level in self._levels[: self._depth(operand)] for axis in level)
        return independence.blocks_visited_once(operand, axes, self._kernel)

    def _covers_its_array(self, number: int) -> bool:
        return self._fresh_blocks[number] == independence.block_count(self._kernel.operands[number])

    def _position(self, indices: Indices) -> tuple[Array, ...]:
        return tuple(indices.get(axis, jnp.int32(0)) for axis in range(len(self._kernel.grid)))

    def _run_program(self, indices: Indices, places: dict[int, Block], state: State) -> State:
        blocks = [
            state.blocks[i]
            if each.is_written
            else places[i].read(state.arrays.get(each.array, self._inputs[each.array]))
            for i, each in enumerate(self._kernel.operands)
        ]
        results = self._kernel.body(self._position(indices), [*blocks, *state.scratch])
        return State(state.arrays, {i: results[i] for i in state.blocks}, [*results[len(blocks) :]])

    def _run_loop(self, depth: int, indices: Indices, state: State) -> State:
        axes = self._levels[depth]
        sizes = [self._kernel.grid[axis] for axis in axes]
        if axes != self._parallel:

            def step(index: Array, state: State) -> State:
                return self._run_from(depth + 1, {**indices, axes[0]: jnp.int32(index)}, state)

            last: State = lax.fori_loop(0, sizes[0], step, state)
            return last

        def trip(number: Array, state: State) -> State:
            own = {}
            for axis, size in zip(axes[:0:-1], sizes[:0:-1], strict=True):
                number, own[axis] = (
                    lax.div(number, jnp.int32(size)),
                    lax.rem(number, jnp.int32(size)),
                )
            own[axes[0]] = number
            fresh = state._replace(scratch=self._kernel.new_scratch())
            return self._run_from(depth + 1, own, fresh)._replace(scratch=[])

        count = math.prod(map(jnp.int32, sizes))
        return _in_parallel(count, trip, state, is_manual=self._kernel.is_manual)

    def _run_from(self, depth: int, indices: Indices, state: State) -> State:
        """A block that is written stays out of its array for as long as its place is the same."""
        is_innermost = depth == len(self._levels)
        places = {
            i: Block.at(each.shape, each.starts(self._position(indices)), each.extents)
            for i, each in enumerate(self._kernel.operands)
            if (self._depth(each) == depth if each.is_written else is_innermost)
        }
        run = partial(self._run_at, depth, indices, state=state)
        # Minding the edges would take much of a light body's time.
        if is_innermost and self._kernel.is_light:
            return edges.run_in_versions(places, self._kernel.operands, run)
        return run(places)

    def _run_at(
        self, depth: int, indices: Indices, places: dict[int, Block], state: State
    ) -> State:
        operands = self._kernel.operands
        entering = {i: place for i, place in places.items() if operands[i].is_written}
        blocks = dict(state.blocks)
        for i, block in entering.items():
            array = state.arrays[operands[i].array]
            blocks[i] = block.zeros(array.dtype) if self._fresh_blocks[i] else block.read(array)
        state = state._replace(blocks=blocks)
        if depth == len(self._levels):
            state = self._run_program(indices, places, state)
        else:
            state = self._run_loop(depth, indices, state)
        arrays, blocks = dict(state.arrays), dict(state.blocks)
        for i, block in reversed(entering.items()):  # an input wins over its aliased output
            arrays[operands[i].array] = block.write(arrays[operands[i].array], blocks.pop(i))
        return State(arrays, blocks, state.scratch)


def run(
    kernel: Kernel, inputs: Sequence[Array], outputs: Sequence[ShapeDtypeStruct]
) -> list[Array]:
    """Returns the inputs and then the new outputs, as the kernel leaves them."""
    return _Loops(kernel, inputs).run(outputs)
