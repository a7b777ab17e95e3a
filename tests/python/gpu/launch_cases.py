"""Merged launches and guarded control flow, for a GPU target. Plans go to JAXE_DUMP_DIR."""

import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, whole


def plan_of(fn):
    """The first word of each line, and `launch` for a kernel's name."""
    folders = Path(os.environ["JAXE_DUMP_DIR"]).glob(f"jit_{fn.__name__}.*/plan.txt")
    lines = max(folders, key=os.path.getmtime).read_text().partition("{\n")[2].splitlines()
    words = [line.split()[0] for line in lines if line.strip()[0] != "}"]
    return ["launch" if word.startswith("k") else word for word in words]


def test_an_update_of_many_leaves_takes_few_launches():
    def update(params, moments, gradients):
        moments = jax.tree.map(lambda m, g: m / 2 + g, moments, gradients)
        return jax.tree.map(lambda p, m: p - m / 4, params, moments), moments

    shapes = [(300,), (40, 50), (7,), (64, 128)] * 50
    trees = [[whole(*s, seed=3 * i + n) for i, s in enumerate(shapes)] for n in range(3)]
    check(update, *trees)
    assert len(plan_of(update)) <= 16


def test_tiny_kernels_that_need_each_other_share_a_launch():
    def shifted(x):
        for _ in range(3):
            x = jnp.roll(x, 1) - x.max()
        return x

    check(shifted, whole(1000))
    assert plan_of(shifted) == ["launch"]


@pytest.mark.parametrize("limit", [0, 1, 8, 9, 21])
def test_a_guarded_loop_stops_at_its_own_trip(limit):
    def spread(x, limit):
        def step(state):
            return jnp.roll(state[0], 1) + 1, state[1] + 1

        return lax.while_loop(lambda state: state[0].min() < limit, step, (x, 0))

    check(spread, np.abs(whole(20_000)), np.float32(limit))
    assert "guarded" in plan_of(spread)
    assert "while" not in plan_of(spread)


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 7])
def test_cheap_branches_need_no_host(index):
    def choose(index, x):
        nested = lambda x: lax.cond(x[0] > 0, jnp.flip, jnp.cumsum, x)  # noqa: E731
        return lax.switch(index, [lambda x: x, jnp.sort, nested], x)

    check(choose, np.int32(index), whole(2000, seed=index + 1))
    assert "switch" not in plan_of(choose)


def test_a_branch_that_changes_the_array_that_chose_it():
    def toggle(flag, x):
        def step(_, state):
            return lax.cond(state[0], lambda f, x: (~f, x + 1), lambda f, x: (~f, x * 2), *state)

        return lax.fori_loop(0, 5, step, (flag, x))

    check(toggle, np.True_, whole(20_000))
