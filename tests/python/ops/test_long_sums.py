"""An op that accumulates is as accurate at a great length as at a small one."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import check, normal, run, whole


def assert_within(epsilons, got, exact):
    error = np.abs(got.astype(exact.dtype) - exact).max() / np.abs(exact).max()
    assert error <= epsilons * float(jnp.finfo(got.dtype).eps)


@pytest.mark.sample
@pytest.mark.parametrize(("shape", "axis"), [((30_000, 16), 0), ((2, 30_001), 1)])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumulative_sums_of_equal_steps(shape, axis, reverse):
    x = np.full(shape, 0.1, np.float32)
    exact = np.cumsum(x, axis, np.float64)
    got = run(lambda x: lax.cumsum(x, axis, reverse), x)
    assert_within(4, got, np.flip(exact, axis) if reverse else exact)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_long_cumulative_sum_keeps_infinities(dtype):
    x = whole(200, 20, dtype=dtype)
    x[100, 0], x[100, 1], x[150, 1] = np.inf, np.inf, -np.inf
    check(lambda x: (jnp.cumsum(x, 0).real, jnp.cumsum(x.T, 1).real), x)


@pytest.mark.parametrize(("dtype", "length"), [("bfloat16", 4000), ("float32", 200_001)])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumlogsumexp(dtype, length, reverse):
    x = np.zeros((length, 16), dtype)
    exact = np.log(np.arange(1, length + 1))[:: -1 if reverse else 1, None]
    assert_within(4, run(lambda x: lax.cumlogsumexp(x, reverse=reverse), x), exact)


def test_a_split_scan_keeps_the_order_of_its_operands():
    def latest(x, padding):
        return lax.reduce_window(
            x, np.float32(0), lambda a, b: lax.select(b != 0, b, a), x.shape, (1,), [padding]
        )

    x = normal(300) * (whole(300) > 3)
    marked = np.maximum.accumulate(np.arange(300) * (x != 0))
    forward, backward = run(lambda x: (latest(x, (299, 0)), latest(x, (0, 299))), x)
    np.testing.assert_array_equal(forward, x[marked])
    np.testing.assert_array_equal(backward, x[marked[-1]] * (np.arange(300) <= marked[-1]))


@pytest.mark.parametrize("shape", [(300_007, 9), (40_000, 70)])
def test_a_gram_matrix_of_many_rows(shape):
    x = normal(*shape)
    assert_within(8, run(lambda x: x.T @ x, x), x.T.astype(np.float64) @ x)


def test_a_deep_product_with_batches_and_two_contracted_dimensions():
    check(
        lambda a, b: jnp.einsum("kbil,ljbk->bij", a, b), whole(3, 2, 4, 6001), whole(6001, 9, 2, 3)
    )


def test_a_large_window_sum():
    x = np.full((511, 511, 4), 0.1, np.float32)
    got = run(lambda x: lax.reduce_window(x, 0.0, lax.add, (511, 511, 1), (1, 1, 1), "VALID"), x)
    assert_within(8, got, x.sum((0, 1), np.float64, keepdims=True))


@pytest.mark.parametrize(
    ("window", "strides", "padding"),
    [
        ((1, 211), (1, 1), "SAME"),
        ((1, 144), (1, 6), [(0, 0), (-3, 40)]),
        ((1, 150), (1, 170), "SAME"),
        ((1, 150), (1, 100), "VALID"),
        ((5, 700), (2, 1), "VALID"),
    ],
)
def test_large_windows(window, strides, padding):
    def pools(x):
        combiners = [(0.0, lax.add), (-np.inf, lax.max)]
        return [lax.reduce_window(x, *each, window, strides, padding) for each in combiners]

    check(pools, whole(7, 700))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((4099,), 0), ((50_000,), 0), ((1000, 33), 0), ((300, 3, 17), (0, 2)), ((9, 9, 255), (1, 2))],
)
@pytest.mark.parametrize("dtype", ["float32", "complex64", "float64"])
def test_sums_of_equal_terms(shape, axes, dtype):
    x = np.full(shape, 0.1, dtype)
    exact = x.astype(np.clongdouble).sum(axes)
    assert_within(6, run(lambda x: x.sum(axes), x), exact)
