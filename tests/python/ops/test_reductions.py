from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    REORDERED,
    assert_matches,
    check,
    check_numpy,
    distinct,
    integers,
    normal,
    run,
    whole,
    with_gradient,
)
from tools.compare import Tolerance

MATRICES = [(1, 1), (7, 3), (5, 33), (64, 64), (3, 100_003), (100_003, 3), (509, 521)]


@pytest.mark.sample
@pytest.mark.parametrize("shape", MATRICES)
def test_rows_columns_and_everything(shape):
    def reduce(_, x):
        return [(x.sum(axis), (x - 9).max(axis), x.argmin(axis)) for axis in (0, 1, None)]

    check_numpy(reduce, whole(*shape))


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (17, 9, 33, 31)])
def test_every_set_of_axes(shape):
    axis_sets = [axes for count in (1, 2, 3) for axes in combinations(range(4), count)]
    check_numpy(lambda _, x: [x.sum(axes) for axes in axis_sets], whole(*shape))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "int64"])
def test_integer_combiners_wrap(dtype):
    def reduce(xp, x):
        combiners = [xp.add, xp.multiply, xp.bitwise_and, xp.bitwise_or, xp.bitwise_xor]
        return [c.reduce(x, 1, dtype=dtype) for c in combiners], x.max(0), x.min(1)

    check_numpy(reduce, integers(-128, 128, 6, 77, dtype=dtype) | 1)


@pytest.mark.parametrize("shape", [(9, 13), (1001, 203)])
def test_boolean_reductions(shape):
    def reduce(_, x):
        return [(x.any(axis), (~x).all(axis), x.sum(axis), x.argmax(axis)) for axis in (0, 1)]

    check_numpy(reduce, integers(0, shape[1], *shape) == 0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "complex64"])
def test_other_float_types(dtype):
    check(lambda x: (x.sum(0), x.sum(), x[:3].prod(0), x.real.max(1)), whole(21, 19, dtype=dtype))


@pytest.mark.parametrize("length", [5, 37, 70_001])
def test_nan_wins_wherever_it_is(length):
    x = normal(5, length)
    x[0, 0] = x[1, length // 2] = x[2, -1] = x[2, 1] = np.nan
    x[3] = -np.inf

    def extremes(xp, x):
        return x.max(1), x.min(1), x.max(0), x.argmax(1), x.argmin(1), xp.nanmax(x, 1)

    check_numpy(extremes, x)


def test_empty_reductions_give_the_identity():
    def reduce(_, x):
        return x.sum(1), x.prod(1), x.max(1, initial=-3), x.sum(0), x.sum()

    check_numpy(reduce, whole(3, 0))


def test_a_long_sum_keeps_its_precision():
    x = np.full(2**22 + 3, 0.1, np.float32)
    want = np.float32(x.sum(dtype=np.float64))
    assert_matches(run(jnp.sum, x), want, Tolerance(of_element=256))


@pytest.mark.parametrize("shape", [(6, 11), (3, 50_021), (50_021, 3)])
def test_custom_and_variadic_combiners(shape):
    def larger_magnitude(a, b):
        return jnp.where(abs(a) > abs(b), a, b)

    def statistics(a, b):
        return a[0] + b[0], jnp.maximum(a[1], b[1]), a[2] | b[2]

    def reduce(x, n):
        identities = np.float32(0), np.int32(-1), np.False_
        return [
            (
                lax.reduce(x, np.float32(0), larger_magnitude, [axis]),
                lax.reduce((x % 3, n, x == 5), identities, statistics, [axis]),
            )
            for axis in (0, 1)
        ]

    check(reduce, distinct(*shape), distinct(*shape, dtype="int32", seed=1))


def test_an_initial_value_known_only_at_run_time():
    check(lambda x, low: lax.reduce(x, low, lax.max, [1]), whole(40, 3), np.float32(2))


@pytest.mark.parametrize("shape", [(6, 10), (402, 330)])
def test_reductions_of_views(shape):
    def reduce(xp, x):
        return [
            x.T.sum(1),
            x[1::2, ::-1].max(1),
            xp.pad(x, 2, constant_values=1).sum(0),
            xp.concatenate([x, x * x], 1).sum(1),
            x.reshape(3, -1, 2).sum(1).max(0),
            (x[:, None, :3] * x[None, :5, 3:6]).sum(2),
        ]

    check_numpy(reduce, whole(*shape))


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(3, 5), (2, 7, 129), (1031, 100), (2, 50_257)])
def test_softmax_and_its_gradient(shape):
    check(with_gradient(jax.nn.softmax), 3 * normal(*shape), tolerance=Tolerance(32, 32))


@pytest.mark.parametrize("axes", [(2,), (0,), (0, 1), (1, 2)])
def test_normalization_and_its_gradient(axes):
    def normalize(x, scale):
        return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True)) * scale

    check(with_gradient(normalize), normal(33, 21, 67), normal(67), tolerance=REORDERED)
