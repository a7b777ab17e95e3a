"""What can be told of a Pallas kernel before it runs, by evaluating its integers in NumPy."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core, state

from jaxe._pallas.kernel import Axes, Position

_MAX_PROGRAMS = 1 << 22


def _quotient(a: Any, b: Any) -> Any:
    return np.where(b == 0, -1, (a - np.fmod(a, b + (b == 0))) // (b + (b == 0)))


_RULES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "and": np.bitwise_and,
    "convert_element_type": np.asarray,
    "div": _quotient,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "rem": lambda a, b: a - _quotient(a, b) * b,
    "select_n": lambda which, *cases: np.choose(which, cases, mode="clip"),
    "sign": np.sign,
    "sub": np.subtract,
}


class _Fact(NamedTuple):
    value: np.ndarray | None = None  # over the grid
    axes: Axes = frozenset()  # those that it may depend on
    scratch: int | None = None  # the number of the scratch that it is a reference to


def equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def _is_integer_scalar(atom: Any) -> bool:
    aval = atom.aval
    is_scalar = isinstance(aval, core.ShapedArray) and aval.shape == ()
    return is_scalar and getattr(aval.dtype, "kind", None) in ("b", "i", "u")


def _by_rule(equation: Any, inputs: list[_Fact]) -> list[_Fact]:
    axes = frozenset[int]().union(*(each.axes for each in inputs))
    rule = _RULES.get(equation.primitive.name)
    values = [each.value for each in inputs]
    if rule and all(x is not None for x in values) and _is_integer_scalar(equation.outvars[0]):
        with np.errstate(over="ignore"):
            return [_Fact(np.asarray(rule(*values)).astype(equation.outvars[0].aval.dtype), axes)]
    return [_Fact(None, axes)] * len(equation.outvars)


def _evaluate(
    closed: Any, arguments: Sequence[_Fact], step: Callable[[Any, list[_Fact]], list[_Fact]]
) -> list[_Fact]:
    """`step` gets all equations but calls, and conditionals whose branch is known."""
    jaxpr = getattr(closed, "jaxpr", closed)
    facts = dict(zip(jaxpr.invars, arguments, strict=True))

    def read(atom: Any) -> _Fact:
        if not isinstance(atom, core.Literal):
            return facts.get(atom, _Fact())
        return _Fact(
            np.asarray(atom.val, cast(Any, atom.aval).dtype) if _is_integer_scalar(atom) else None
        )

    for equation in jaxpr.eqns:
        name, inputs = equation.primitive.name, list(map(read, equation.invars))
        if name == "jit":
            outputs = _evaluate(equation.params["jaxpr"], inputs, step)
        elif name == "cond" and inputs[0].value is not None and not inputs[0].axes:
            outputs = _evaluate(equation.params["branches"][int(inputs[0].value)], inputs[1:], step)
        else:
            outputs = step(equation, inputs)
        facts.update(zip(equation.outvars, outputs, strict=True))
    return list(map(read, jaxpr.outvars))


def study_starts(
    starts: Callable[[Position], Sequence[Any]], grid: Sequence[Any]
) -> tuple[list[np.ndarray | None], Axes]:
    """A block's starts over the grid where they are known, and the axes that they depend on."""
    is_small = math.prod(size for size in grid if isinstance(size, int)) <= _MAX_PROGRAMS

    def index(axis: int) -> _Fact:
        shape = [-1 if each == axis else 1 for each in range(len(grid))]
        is_known = is_small and isinstance(grid[axis], int) and grid[axis] > 0
        value = np.arange(grid[axis], dtype=np.int32).reshape(shape) if is_known else None
        return _Fact(value, frozenset([axis]))

    jaxpr = jax.make_jaxpr(starts)((jax.ShapeDtypeStruct((), jnp.int32),) * len(grid))
    facts = _evaluate(jaxpr, list(map(index, range(len(grid)))), _by_rule)
    axes = frozenset[int]().union(*(each.axes for each in facts))
    if any(each.primitive.name in {"program_id", "axis_index"} for each in equations(jaxpr)):
        axes = frozenset(range(len(grid)))
    return [each.value for each in facts], axes


def resets_scratch(jaxpr: Any, count: int, first_along: Axes) -> bool:
    """Whether the last `count` references are overwritten whole before any other use.

    That is in the programs whose `program_id` is zero along the given axes.
    """
    old_contents = -1
    stale = {old_contents, *range(count)}
    early_uses = []

    def step(equation: Any, inputs: list[_Fact]) -> list[_Fact]:
        name = equation.primitive.name
        if name == "program_id" and equation.params["axis"] in first_along:
            return [_Fact(np.zeros((), np.int32))]
        shapes = [atom.aval.shape for atom in equation.invars] if name == "swap" else []
        if len(shapes) == 2 and shapes[0] == shapes[1] and inputs[0].scratch in stale:
            early_uses.append(inputs[1].scratch in stale)
            stale.discard(inputs[0].scratch)
            return [_Fact(scratch=old_contents)]
        early_uses.append(any(each.scratch in stale for each in inputs))
        return _by_rule(equation, inputs)

    others = [_Fact()] * (len(jaxpr.invars) - count)
    _evaluate(jaxpr, [*others, *(_Fact(scratch=i) for i in range(count))], step)
    return stale == {old_contents} and not any(early_uses)


def written_refs(jaxpr: Any) -> set[int]:
    """The numbers of the kernel's arguments. Effects name them by number or by variable."""
    names = [
        getattr(each, "input", getattr(each, "input_index", None))
        for each in jaxpr.effects
        if isinstance(each, state.WriteEffect | state.AccumEffect)
    ]
    return {name if isinstance(name, int) else jaxpr.invars.index(name) for name in names}


def used_refs(jaxpr: Any) -> set[int]:
    used = {id(atom) for equation in jaxpr.eqns for atom in equation.invars}
    return {i for i, ref in enumerate(jaxpr.invars) if id(ref) in used}


def has_outside_effects(jaxpr: Any) -> bool:
    names = {equation.primitive.name for equation in equations(jaxpr)}
    return any("print" in name or "callback" in name for name in names)


def is_light(jaxpr: Any) -> bool:
    heavy = {"dot_general", "scan", "while"}
    return not any(equation.primitive.name in heavy for equation in equations(jaxpr))
