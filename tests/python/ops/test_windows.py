import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    REORDERED,
    check,
    check_numpy,
    distinct,
    normal,
    whole,
    with_gradient,
)

# The operand's shape, then the window's, its strides and its padding.
POOLS = [
    ((11,), (3,), (1,), "VALID"),
    ((2, 8, 8, 3), (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
    ((2, 9, 7, 17), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
    ((3, 5, 13, 11), (1, 1, 3, 2), (1, 1, 1, 3), [(0, 0), (0, 0), (2, 1), (0, 1)]),
    ((5, 6, 7), (2, 3, 2), (1, 1, 1), "SAME"),
    ((7, 45, 43, 19), (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
]


@pytest.mark.sample
@pytest.mark.parametrize(("shape", "window", "strides", "padding"), POOLS)
def test_pooling_and_its_gradient(shape, window, strides, padding):
    def pool(identity, combiner):
        return with_gradient(
            lambda x: lax.reduce_window(x, identity, combiner, window, strides, padding)
        )

    # Whole numbers tie often, and the gradient must go to the first of the largest.
    check(lambda x: (pool(-np.inf, lax.max)(x), pool(0.0, lax.add)(x)), whole(*shape))


@pytest.mark.parametrize("dtype", ["int8", "int32", "bfloat16"])
@pytest.mark.parametrize(("base", "window"), [((2, 1), (1, 1)), ((1, 3), (2, 2))])
def test_dilated_windows(dtype, base, window):
    def pool(x):
        options = (2, 3), (1, 2), [(1, 0), (2, 2)], base, window
        return lax.reduce_window(x, np.zeros((), dtype), lax.add, *options)

    check(pool, whole(7, 19, dtype=dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_tangent_of_max_pooling_keeps_every_bit(dtype):
    def tangent(x, dx):
        return jax.jvp(
            lambda x: lax.reduce_window(x, -np.inf, lax.max, (3,), (2,), "SAME"), [x], [dx]
        )

    check(tangent, normal(21, dtype=dtype), normal(21, dtype=dtype, seed=1))


def test_a_window_larger_than_its_operand():
    def pool(x):
        return [lax.reduce_window(x, np.inf, lax.min, (9,), (1,), p) for p in ("SAME", "VALID")]

    check(pool, distinct(4))


def test_variadic_window():
    def keep_larger(a, b):
        return tuple(jnp.where(a[0] > b[0], x, y) for x, y in zip(a, b, strict=True))

    def pool(x, n):
        identities = np.float32(-1), np.int32(0)
        return lax.reduce_window((x, n), identities, keep_larger, (2, 3), (2, 1), "SAME")

    check(pool, distinct(9, 21), distinct(9, 21, dtype="int32", seed=1))


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(1, 1), (5, 19), (2, 200_003), (70_001, 3), (311, 517)])
def test_cumulative_sums(shape):
    def sums(xp, x):
        return [xp.cumsum(x, axis) for axis in (0, 1)]

    check_numpy(sums, whole(*shape))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("axis", range(3))
def test_cumulative_operations_along_each_axis(axis, reverse):
    def accumulate(x, n):
        extremes = lax.cummax(x, axis, reverse), lax.cummin(n, axis, reverse)
        return extremes, lax.cumsum(n, axis, reverse), lax.cumprod(n | 1, axis, reverse)

    x = normal(6, 35, 19)
    x[2, 17, 9] = np.nan
    check(accumulate, x, whole(6, 35, 19, dtype="int32"))


def test_cumulative_gradients():
    def accumulate(x):
        return with_gradient(lambda x: jnp.cumsum(x, 1))(x), lax.cumlogsumexp(x, 1)

    check(accumulate, normal(5, 67), tolerance=REORDERED)


def test_associative_scan():
    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    coefficients = whole(23, 3, dtype="int32") | 1, whole(23, 3, dtype="int32", seed=1)
    check(lambda *ab: lax.associative_scan(compose, ab), *coefficients)
