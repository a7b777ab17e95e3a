"""Strings operations together into a program, with loops and conditionals."""

import contextlib
from dataclasses import replace

from tools.fuzz.builder import DTYPES, Builder, Unsuitable, require
from tools.fuzz.operations import IN_PLACE, OPERATIONS, Operation
from tools.fuzz.program import Function, Program, Step, Value, names, tuple_of

MAX_DEPTH = 3  # of functions, with the program itself
MAX_TRIPS = 17
STATE_BOUND = 64  # of the values that a loop carries or a branch returns


def generate(seed: int) -> Program:
    b = Builder(seed)

    def build() -> tuple[Value, ...]:
        while len(b.visible) < 2:
            with contextlib.suppress(Unsuitable):
                shape = tuple(b.extent() for _ in range(b.random.choice([1, 2, 2, 2, 3, 3, 4])))
                b.visible.append(b.new_input(shape, b.random.choice(DTYPES)))
        _add_operations(b, b.random.randint(4, 16))
        return b.visible[-1], *b.random.choices(b.visible, k=b.random.randint(1, 4))

    main = b.function("program", (), build)
    result_types = {(x.shape, x.dtype) for x in main.results}
    donated = [x for x in b.inputs if (x.shape, x.dtype) in result_types and b.chance(0.6)]
    return Program(seed, replace(main, parameters=tuple(b.inputs)), frozenset(donated)).pruned()


def _add_operations(b: Builder, count: int) -> None:
    weights = OPERATIONS | (CONTROL_FLOW if b.depth < MAX_DEPTH else {})
    for operation in b.random.choices(list(weights), list(weights.values()), k=count):
        with contextlib.suppress(Unsuitable):
            operation(b, b.recent(b.visible))


def _as_state(b: Builder, x: Value) -> Value:
    return b.small(x) if x.bound > STATE_BOUND else x


def _initial_state(b: Builder, x: Value) -> tuple[Value, ...]:
    """Often several values of one type, or one value twice, so that they can be mixed up."""
    others = [
        b.like(x.shape, x.dtype) if b.chance(0.6) else b.recent(b.visible)
        for _ in range(b.random.randrange(3))
    ]
    return tuple(_as_state(b, value) for value in (x, *others))


def _fresh(b: Builder, values: tuple[Value, ...]) -> tuple[Value, ...]:
    return tuple(b.new_value(x.shape, x.dtype, STATE_BOUND) for x in values)


def _next_state(b: Builder, state: tuple[Value, ...]) -> tuple[Value, ...]:
    def successor(x: Value) -> Value:
        with contextlib.suppress(Unsuitable):
            if b.chance(0.7):
                return b.convert(b.random.choice(IN_PLACE)(b, x), x.dtype)
        return b.like(x.shape, x.dtype)

    _add_operations(b, b.random.randrange(5))
    return tuple(_as_state(b, successor(x)) for x in state)


def _add_call(b: Builder, results: tuple[Value, ...], call: str, *functions: Function) -> Value:
    b.add(Step(results, call, functions))
    return results[0]


def _counted_loop(b: Builder, x: Value) -> Value:
    initial = _initial_state(b, x)
    trips = b.indices((), 4) if b.chance(0.4) else b.random.randrange(6)
    counter, state = b.new_value((), "int32", 0), _fresh(b, initial)
    body = b.function(f"body{counter.number}", (counter, *state), lambda: _next_state(b, state))
    step = f"lambda i, state: {body.name}(jnp.int32(i), *state)"
    call = f"lax.fori_loop(0, {trips}, {step}, {tuple_of(initial)})"
    return _add_call(b, _fresh(b, initial), call, body)


def _scan(b: Builder, x: Value) -> Value:
    require(x.rank and x.shape[0] <= MAX_TRIPS)
    row = b.new_value(x.shape[1:], x.dtype, x.bound)
    initial = _initial_state(b, b.like(row.shape, x.dtype))
    state = _fresh(b, initial)
    body = b.function(
        f"body{row.number}", (row, *state), lambda: (*_next_state(b, state), b.recent(b.visible))
    )
    output = body.results[-1]
    stacked = b.new_value((x.shape[0], *output.shape), output.dtype, output.bound)
    step = f"lambda state, row: ((out := {body.name}(row, *state))[:-1], out[-1])"
    call = f"lax.scan({step}, {tuple_of(initial)}, {x}, reverse={b.chance(0.3)})"
    return _add_call(b, (*_fresh(b, initial), stacked), f"jax.tree.leaves({call})", body)


def _conditional(b: Builder, x: Value) -> Value:
    operands, count = _initial_state(b, x), b.random.randint(2, 3)
    index = b.indices((), count)

    def branch() -> Function:
        state = _fresh(b, operands)
        return b.function(f"branch{state[0].number}", state, lambda: _next_state(b, state))

    branches = [branch() for _ in range(count)]
    call = f"lax.switch({index}, [{', '.join(f.name for f in branches)}], {names(operands)})"
    return _add_call(b, _fresh(b, operands), call, *branches)


CONTROL_FLOW: dict[Operation, float] = {_counted_loop: 3, _scan: 3, _conditional: 2}
