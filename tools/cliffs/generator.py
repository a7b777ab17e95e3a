"""Strings operations together into a program, inside loops, branches, gradients and maps."""

import contextlib
from dataclasses import replace

from tools.cliffs.builder import MAX_ELEMENTS, Builder
from tools.cliffs.operations import MAX_TRIPS, OPERATIONS, Operation
from tools.cliffs.program import Array, Program
from tools.fuzz.builder import Unsuitable, require
from tools.fuzz.program import Function, Step, names, tuple_of

MAX_DEPTH = 2  # of functions inside the program
STEPS = range(2, 11)  # with those of inner functions and the calls
FEW_ELEMENTS = 500  # more steps on so few would time nothing
TRIES = 30


def generate(seed: int) -> Program:
    b = Builder(seed)
    while True:
        b.inputs, b.outputs, b.steps = [], [], []
        # The shape is drawn to suit the first operation, or the choosy ones would be rare.
        first = _choose(b)
        for _ in range(TRIES):
            with contextlib.suppress(Unsuitable):
                x = _attempt(b, first, b.floats(b.shape()))
                x = _chain(b, x, b.random.randint(not b.steps[-1].functions, 4))
                main = Function("program", tuple(b.inputs), tuple(b.steps), (x, *b.outputs))
                program = Program(seed, main, frozenset()).pruned()
                if len(list(program.main.all_steps())) in STEPS:
                    return program
                break


def _choose(b: Builder) -> Operation:
    weights = OPERATIONS | (TRANSFORMATIONS if b.depth < MAX_DEPTH else {})
    return b.random.choices(list(weights), list(weights.values()))[0]


def _attempt(b: Builder, operation: Operation, x: Array, *, keep_shape: bool = False) -> Array:
    """Leaves nothing behind if the operation does not fit."""
    counts = len(b.steps), len(b.inputs), len(b.outputs)
    try:
        y = operation(b, x)
        require(y.shape == x.shape or not keep_shape)
    except Unsuitable:
        del b.steps[counts[0] :], b.inputs[counts[1] :], b.outputs[counts[2] :]
        raise
    return y


def _chain(b: Builder, x: Array, count: int, *, keep_shape: bool = False) -> Array:
    for _ in range(TRIES):
        if not count or x.size * b.repeats < FEW_ELEMENTS:
            break
        with contextlib.suppress(Unsuitable):
            y = _attempt(b, _choose(b), x, keep_shape=keep_shape)
            is_residual = y.shape == x.shape and b.chance(0.15)
            x, count = b.apply(f"{x} + {y}") if is_residual else y, count - 1
    return x


def _body(b: Builder, x: Array, most: int = 2, *, keep_shape: bool = False) -> Array:
    y = _chain(b, x, b.random.randint(1, most), keep_shape=keep_shape)
    require(y is not x)
    return y


def _per_item(b: Builder, first: int, count: int) -> list[Array]:
    """Gives some inputs from `first` on a leading axis. A parameter of their name is one item."""
    items = []
    for position, x in enumerate(b.inputs[first:], first):
        if x.size * count * b.repeats <= MAX_ELEMENTS and b.chance(0.3 if x.is_float else 0.7):
            b.inputs[position] = replace(x, shape=(count, *x.shape))
            items.append(x)
    return items


def _grad(b: Builder, x: Array) -> Array:
    require(not b.differentiated)
    first = len(b.inputs)
    with b.nested(2, differentiated=True) as steps:  # there and back
        y = _body(b, x, 3)
        weights = [w for w in b.inputs[first:] if w.is_float and b.depth == 1]
        loss = b.apply(f"jnp.sum(({y} - {b.floats(y.shape)}) ** 2)")
    variables = (x, *weights)
    function = Function(f"loss{loss.number}", variables, tuple(steps), (loss,))
    results = tuple(b.value(variable.shape) for variable in variables)
    gradient = f"jax.grad(lambda args: {function.name}(*args)[0])"
    b.steps.append(Step(results, f"{gradient}({tuple_of(variables)})", (function,)))
    b.outputs += results[1:]
    return results[0]


def _vmap(b: Builder, x: Array) -> Array:
    require(x.rank > 1)
    axis, first = 0 if b.chance(0.7) else b.axis(x), len(b.inputs)
    with b.nested(x.shape[axis]) as steps:
        item = b.value(x.shape[:axis] + x.shape[axis + 1 :], exact=b.is_exact(x))
        y = _body(b, item, 3)
    others = _per_item(b, first, x.shape[axis])
    function = Function(f"each{item.number}", (item, *others), tuple(steps), (y,))
    result = b.value((x.shape[axis], *y.shape))
    call = f"jax.vmap({function.name}, {(axis, *[0] * len(others))})({names([x, *others])})"
    b.steps.append(Step((result,), call, (function,)))
    return result


def _scan(b: Builder, x: Array) -> Array:
    require(x.rank > 1 and 1 < x.shape[0] <= MAX_TRIPS)
    b.afford(x.shape[0], 5 * MAX_TRIPS)
    first, is_recurrent = len(b.inputs), b.chance(0.6)
    with b.nested(x.shape[0]) as steps:
        row = b.value(x.shape[1:], exact=b.is_exact(x))
        if is_recurrent:  # damped, as chaos would magnify any rounding error
            state = b.value(row.shape)
            y = _body(b, b.apply(f"{row} + 0.25 * jnp.tanh({state})"), keep_shape=True)
        else:
            term = _body(b, row)
            state = b.value(term.shape)
            y = b.apply(f"0.875 * {state} + {term}")
    others = _per_item(b, first, x.shape[0])
    function = Function(f"step{row.number}", (state, row, *others), tuple(steps), (y,))
    is_stacked = b.chance(0.7)
    result = b.value((x.shape[0], *y.shape) if is_stacked else y.shape)
    step = f"lambda s, row: {function.name}(s, *row) * 2"  # the new state is the output too
    operands = f"{b.floats(state.shape)}, {tuple_of((x, *others))}, reverse={b.chance(0.2)}"
    call = f"lax.scan({step}, {operands})[{'1:' if is_stacked else ':1'}]"
    b.steps.append(Step((result,), call, (function,)))
    return result


def _loop(b: Builder, x: Array) -> Array:
    trips = b.side(min(33, 2 * MAX_ELEMENTS / x.size / b.repeats), 2)
    with b.nested(trips) as steps:
        state = b.value(x.shape)
        y = b.apply(f"0.75 * {state} + 0.25 * jnp.tanh({_body(b, state, keep_shape=True)})")
    function = Function(f"body{state.number}", (state,), tuple(steps), (y,))
    if b.differentiated or b.chance(0.6):
        call = f"lax.fori_loop(0, {trips}, lambda i, s: {function.name}(*s), ({x},))"
    else:
        goes_on = f"lambda s: s[0] < {trips - 1} + {b.indices((), 2)}"
        step = f"lambda s: (s[0] + 1, *{function.name}(s[1]))"
        call = f"lax.while_loop({goes_on}, {step}, (0, {x}))[1:]"
    result = b.value(x.shape)
    b.steps.append(Step((result,), call, (function,)))
    return result


def _cond(b: Builder, x: Array) -> Array:
    def branch() -> Function:
        with b.nested() as steps:
            operand = b.value(x.shape, exact=b.is_exact(x))
            y = _body(b, operand, keep_shape=True)
        return Function(f"branch{operand.number}", (operand,), tuple(steps), (y,))

    branches, result = (branch(), branch()), b.value(x.shape)
    call = f"lax.cond({b.mask(())}, {branches[0].name}, {branches[1].name}, {x})"
    b.steps.append(Step((result,), call, branches))
    return result


TRANSFORMATIONS: dict[Operation, float] = {_grad: 14, _vmap: 9, _scan: 7, _loop: 5, _cond: 2}
