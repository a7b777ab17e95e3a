"""The accesses to a kernel's references that JAX's own discharge gets wrong or refuses.

It moves a `pl.ds` that overhangs back inside, which shifts its elements, and it has no DMA of a
traced size. While a kernel is compiled, these go through `Block`.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax._src import core
from jax._src.state.indexing import NDIndexer, Slice

from jaxe._jax.patching import intercept
from jaxe._pallas.blocks import Block, BlockShape

Window = tuple[int, int]  # the extent of a dimension, and the size of a slice of it

_may_overhang: ContextVar[frozenset[Window] | None] = ContextVar("may_overhang", default=None)


def _is_static(number: Any) -> bool:
    return isinstance(number, int | np.integer)


def _divisor_of(equation: Any, divisors: Sequence[int]) -> int:
    match equation.primitive.name:
        case "mul":
            return math.prod(divisors)
        case "add" | "sub" | "min" | "max" | "convert_element_type":
            return math.gcd(*divisors)
        case "multiple_of":
            return math.lcm(*divisors, int(equation.params["values"][0]))
    return 1


def _passed_in(equation: Any, divisors: list[int]) -> list[int]:
    """For the first arguments of the equation's inner programs."""
    match equation.primitive.name:
        case "cond":
            return divisors[1:]
        case "jit":
            return divisors
        case "scan":
            return divisors[: equation.params.get("num_consts", 0)]
    return []


def _loose_windows(jaxpr: Any, given: Sequence[int] = ()) -> Iterator[Window]:
    """Those that are not known to lie wholly inside their reference or wholly outside."""
    known = dict(zip(jaxpr.invars, given, strict=False))

    def divisor(atom: Any) -> int:
        if not isinstance(atom, core.Literal):
            return known.get(atom, 1)
        is_integer = np.ndim(atom.val) == 0 and np.asarray(atom.val).dtype.kind in "iu"
        return abs(int(atom.val)) if is_integer else 1

    for equation in jaxpr.eqns:
        divisors = list(map(divisor, equation.invars))
        known.update(dict.fromkeys(equation.outvars, _divisor_of(equation, divisors)))
        for inner in core.jaxprs_in_params(equation.params):
            yield from _loose_windows(inner, _passed_in(equation, divisors))
        if equation.primitive.name not in ("get", "swap", "addupdate"):
            continue
        tree = equation.params["tree"]
        for indexer in tree.unflatten(equation.invars[len(divisors) - tree.num_leaves :]):
            for index, extent in _slices(indexer):
                moves = _is_static(index.size) and not _is_static(index.start)
                if moves and math.gcd(divisor(index.start), extent) % max(index.size, 1):
                    yield extent, index.size


def _slices(transform: Any) -> list[tuple[Any, int]]:
    if not isinstance(transform, NDIndexer):
        return []
    pairs = zip(transform.indices, transform.shape, strict=True)
    return [(index, extent) for index, extent in pairs if isinstance(index, Slice)]


@contextlib.contextmanager
def guarded(jaxpr: Any) -> Iterator[None]:
    token = _may_overhang.set(frozenset(_loose_windows(jaxpr)))
    try:
        yield
    finally:
        _may_overhang.reset(token)


def _is_loose(index: Any, extent: int) -> bool:
    if not _is_static(index.size):
        return True
    return not _is_static(index.start) and (extent, index.size) in (_may_overhang.get() or ())


def _needs_guard(transform: Any) -> bool:
    slices = _slices(transform)
    return (
        _may_overhang.get() is not None
        and any(_is_loose(*each) for each in slices)
        and all(index.stride == 1 for index, _ in slices)
        and not any(np.shape(each) for each in transform.indices if not isinstance(each, Slice))
    )


def _first_guarded(transforms: Any) -> int | None:
    return next((i for i, each in enumerate(transforms or ()) if _needs_guard(each)), None)


def _sizes(indexer: Any) -> list[Any]:
    return [index.size for index, _ in _slices(indexer)]


def _block(indexer: Any, sizes: Sequence[int]) -> Block:
    """`sizes` has one for each slice."""
    given = iter(sizes)
    all_sizes, starts, squeezed, guards = [], [], [], []
    for dim, (index, extent) in enumerate(zip(indexer.indices, indexer.shape, strict=True)):
        is_slice = isinstance(index, Slice)
        start = jnp.asarray(index.start if is_slice else index, jnp.int32)
        starts.append(jnp.where(start < 0, start + extent, start))
        all_sizes.append(next(given) if is_slice else 1)
        squeezed += [] if is_slice else [dim]
        guards.append(is_slice and _is_loose(index, extent))
    shape = BlockShape(tuple(all_sizes), tuple(squeezed), (False,) * len(starts))
    block = Block.at(shape, starts, indexer.shape)
    for dim in (dim for dim, is_guarded in enumerate(guards) if not is_guarded):
        block = block.inside(dim)
    return block


@dataclass(frozen=True)
class _Unsized:
    """One side of a DMA, whose shape is known only when it runs."""

    array: Array
    indexer: Any

    @property
    def size(self) -> Any:
        return math.prod(_sizes(self.indexer))


def _copy(source: Any, array: Array, indexer: Any) -> Array:
    """Moves as much as both sides could hold, and masks what lies beyond the sizes."""

    def bounds_of(indexer: Any) -> list[int]:
        return [x.size if _is_static(x.size) else extent for x, extent in _slices(indexer)]

    is_unsized = isinstance(source, _Unsized)
    room = bounds_of(source.indexer) if is_unsized else source.shape
    bounds = tuple(map(min, room, bounds_of(indexer)))
    if is_unsized:
        values = _block(source.indexer, bounds).read(source.array)
    else:
        values = lax.slice(source, [0] * len(bounds), bounds)
    block = _block(indexer, bounds)
    old = block.read(array)
    for dim, size in enumerate(_sizes(indexer)):
        values = jnp.where(lax.broadcasted_iota(jnp.int32, bounds, dim) < size, values, old)
    return block.write(array, values)


def _read(stock: Callable[..., Any], x: Any, transforms: Any) -> Any:
    if (first := _first_guarded(transforms)) is None:
        return stock(x, transforms)
    x, indexer, rest = stock(x, transforms[:first]), transforms[first], transforms[first + 1 :]
    if not all(map(_is_static, _sizes(indexer))) and not rest:
        return _Unsized(x, indexer)
    return _read(stock, _block(indexer, _sizes(indexer)).read(x), rest)


def _swap(discharge: Any, stock: Callable[..., Any], x: Any, transforms: Any, new: Any) -> Any:
    first = _first_guarded(transforms)
    if first is None and isinstance(new, _Unsized):
        new = _block(new.indexer, discharge.transform_array(x, transforms).shape).read(new.array)
    if first is None:
        return stock(x, transforms, new)
    before, indexer, rest = transforms[:first], transforms[first], transforms[first + 1 :]
    part = discharge.transform_array(x, before)
    if not all(map(_is_static, _sizes(indexer))) and not rest:
        return None, stock(x, before, _copy(new, part, indexer))[1]
    block = _block(indexer, _sizes(indexer))
    old, window = _swap(discharge, stock, block.read(part), rest, new)
    return old, stock(x, before, block.write(part, window))[1]


def _add(
    discharge: Any, stock: Callable[..., Any], x: Any, new: Any, leaves: Any, tree: Any
) -> Any:
    transforms = tree.unflatten(leaves)
    if _first_guarded(transforms) is None:
        return stock(x, new, leaves, tree)
    total = discharge.transform_array(x, transforms) + new
    return discharge.transform_swap_array(x, transforms, total)[1]


def hook_discharge(module: ModuleType) -> None:
    intercept(module.transform_array, _read)
    intercept(module.transform_swap_array, lambda *args: _swap(module, *args))
    intercept(module._addupdate_discharge, lambda *args: _add(module, *args))
