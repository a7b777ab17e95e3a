import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    REORDERED,
    check,
    distinct,
    integers,
    normal,
    whole,
    with_gradient,
)

# Small state can stay inside one kernel, and large state cannot.
SIDES = [3, 301]

# Loop bodies that go wrong if the state is overwritten while it is still needed.
TRAPS = {
    "swap": lambda i, a, b: (b, a),
    "fibonacci": lambda i, a, b: (b, a + b),
    "one value twice": lambda i, a, b: (a - b,) * 2,
    "copy of an unchanged value": lambda i, a, b: (b, b),
    "transpose": lambda i, a, b: (a.T + b, b[::-1]),
    "neighbours": lambda i, a, b: (jnp.roll(a, 1, 0) - jnp.roll(a, -1, 1), a),
    "product": lambda i, a, b: (a @ b, b + a.sum(0)),
    "update, then the old value": lambda i, a, b: (a.at[i % 3].add(b[0]), b + a),
    "two updates of one value": lambda i, a, b: (a.at[i % 3].set(b[1]), a.at[:, 1].set(i)),
    "scatter": lambda i, a, b: (a.at[b[0] % 3].add(a), b + 1),
    "constant": lambda i, a, b: (jnp.ones_like(a), a + b),
    "conditional swap": lambda i, a, b: lax.cond(i % 2, lambda: (b, a), lambda: (a + b, b)),
    "inner loop": lambda i, a, b: (lax.fori_loop(0, i, lambda _, c: c.T + a, b), a),
}


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("name", TRAPS)
def test_loop_state_is_not_overwritten_early(name, side):
    def loop(a, b):
        return lax.fori_loop(0, 5, lambda i, state: TRAPS[name](i, *state), (a, b))

    a, b = (distinct(side, side, dtype="int32", seed=seed) for seed in range(2))
    check(loop, a, b, donate_argnums=0)


@pytest.mark.sample
@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("trips", [0, 1, 4])
def test_the_initial_state_outlives_the_loop(side, trips):
    def loop(x, trips):
        start = x + 1
        a, b, c = lax.fori_loop(
            0, trips, lambda i, s: (s[0] * 2, s[1] + start, s[2] - i), (start, start, x)
        )
        return a, b, c, start, x

    check(loop, whole(side, side), np.int32(trips))


@pytest.mark.parametrize(
    ("start", "test", "step"),
    [(0, lax.lt, 3), (2, lax.le, 4), (20, lax.gt, -3), (4, lax.ne, 2), (11, lax.lt, 1)],
)
def test_counters_of_any_direction_and_stride(start, test, step):
    def loop(x):
        return lax.while_loop(
            lambda s: test(s[0], 10), lambda s: (s[0] + step, s[1] * 2 + s[0]), (start, x)
        )

    check(loop, whole(40_001, dtype="int32"))


@pytest.mark.sample
@pytest.mark.parametrize("lanes", [1, 13, 20_011])
def test_lanes_that_stop_at_different_times(lanes):
    def collatz_length(n):
        def step(state):
            n, count = state
            return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

        return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]

    check(jax.vmap(collatz_length), integers(1, 200, lanes))


@pytest.mark.parametrize("side", SIDES)
def test_a_condition_that_reduces_the_state(side):
    def halve(x):
        return lax.while_loop(lambda x: (x * x).max() > 9, lambda x: x.T // 2, x)

    check(halve, distinct(side, side, dtype="int32") % 1000)


@pytest.mark.parametrize("width", [1, 9, 20_011])
@pytest.mark.parametrize("options", [{}, {"reverse": True}, {"unroll": 3}])
def test_scan_stacks_old_and_new_state(width, options):
    def scan(start, rows):
        def step(state, row):
            new = jnp.roll(state, 1) + row
            return new, (state, new, new.sum())

        return lax.scan(step, start, rows, **options)

    check(scan, whole(width), whole(7, width))


def test_empty_and_very_long_scans():
    def scan(rows):
        def step(state, row):
            return state * 3 + row, state

        return lax.scan(step, 1, rows), lax.scan(step, 1, rows[:0])

    check(scan, whole(100_003, dtype="int32"))


@pytest.mark.sample
@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["stored", "recomputed"])
@pytest.mark.parametrize(("batch", "width"), [(1, 4), (19, 67)])
def test_gradient_of_a_recurrent_network(batch, width, wrap):
    def network(weights, inputs):
        def step(state, x):
            return (jnp.tanh(state @ weights + x),) * 2

        return lax.scan(wrap(step), jnp.zeros((batch, width)), inputs)[1]

    weights = normal(width, width) / np.float32(2 * width**0.5)
    check(with_gradient(network), weights, normal(11, batch, width), tolerance=REORDERED)


def test_insertion_sort_in_nested_loops():
    def insert(i, x):
        def sink(state):
            j, x = state
            return j - 1, x.at[j].set(x[j - 1]).at[j - 1].set(x[j])

        return lax.while_loop(lambda s: (s[0] > 0) & (s[1][s[0] - 1] > s[1][s[0]]), sink, (i, x))[1]

    check(lambda x: lax.fori_loop(1, len(x), insert, x), distinct(23))


@pytest.mark.parametrize("side", SIDES)
@pytest.mark.parametrize("index", [-1, 1, 2, 7])
def test_branches_that_return_update_or_ignore_their_operands(side, index):
    branches = [
        lambda a, b: (a, a),
        lambda a, b: (b, a),
        lambda a, b: (a.at[1].set(b[0]), a.T),
        lambda a, b: (jnp.zeros_like(a), a @ b),
    ]

    def switch(index, a, b):
        x, y = lax.switch(index, branches, a, b)
        return x, y + a

    check(switch, np.int32(index), whole(side, side), whole(side, side, seed=1), donate_argnums=2)


@pytest.mark.parametrize("sign", [-1, 1])
def test_gradient_of_a_conditional(sign):
    def piecewise(x):
        return lax.cond(x.sum() > 0, lambda: x * x, lambda: x[::-1] * 3)

    check(with_gradient(piecewise), sign * distinct(17))
