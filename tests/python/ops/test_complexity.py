"""Programs whose plain lowering does far more work than they need: their values, and that work."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxe
from tests.python.ops.checks import (
    REORDERED,
    check,
    edge_values,
    integers,
    normal,
    whole,
    with_gradient,
)


def work(fn, *args):
    """The flops and the bytes of one run, loops included."""
    kernels = jaxe.profile(jax.jit(fn), *jax.device_put(args))
    return sum(each.flops for each in kernels), sum(each.bytes for each in kernels)


MASKED = {
    "set": lambda i, x: jnp.where(i % 2 == 0, x.at[i].set(1.0), x),
    "negated": lambda i, x: jnp.where(i % 3 == 0, x, x.at[i, 2].add(x[i + 1, 0])),
    "twice": lambda i, x: jnp.where(i > 4, x.at[i].set(2.0).at[i + 1].add(x[i]), x),
    "scatter": lambda i, x: lax.select(i % 2 == 0, x.at[jnp.stack([i, 2 * i, i])].add(1.0), x),
}


@pytest.mark.parametrize("name", MASKED)
def test_a_masked_update_touches_only_its_elements(name):
    def loop(x):
        return lax.fori_loop(0, 50, MASKED[name], x)

    x = whole(20_000, 4)
    check(loop, x)
    assert work(loop, x)[1] < 5 * x.nbytes


READS = {
    "row": lambda x, i: x[i],
    "rows": lambda x, i: x[i] * x[i + 1] - x[2 * i],
    "gather": lambda x, i: x[jnp.stack([i, 7 * i, i])].sum(0),
}


@pytest.mark.parametrize("name", READS)
def test_the_gradient_of_reading_in_a_loop_touches_only_those_elements(name):
    @jax.grad
    def gradient(x):
        return lax.fori_loop(0, 50, lambda i, h: jnp.tanh(h + READS[name](x, i)), x[0]).sum()

    x = normal(20_000, 4) / 4
    check(gradient, x, tolerance=REORDERED)
    assert work(gradient, x)[1] < 8 * x.nbytes


def test_a_product_that_does_not_change_is_made_once():
    def iterate(a, v):
        return lax.fori_loop(0, 20, lambda _, v: jnp.sign((a @ a.T) @ v), v)

    args = whole(200, 64), whole(200)
    check(iterate, *args)
    assert work(iterate, *args)[0] < 2 * (2 * 200 * 200 * 64)


@pytest.mark.sample
@pytest.mark.parametrize(("shape", "k"), [((70_001,), 100), ((2, 3, 5000), 5)])
def test_top_k_of_long_lines_sorts_little_and_keeps_ties_in_order(shape, k):
    x = integers(0, 3000, *shape, dtype="float32")
    check(lambda x: lax.top_k(x, k), x)
    compiled = jax.jit(lambda x: lax.top_k(x, k)).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "int8", "uint32"])
def test_top_k_of_long_lines_of_extremes(dtype):
    values = edge_values(dtype)
    lines = np.full((len(values), 2051), values[:, None])
    lines[:, -3:] = values[-3:]
    check(lambda x: lax.top_k(x, 70), lines)


def test_an_approximate_search_sorts_no_whole_line():
    def search(x):
        return lax.approx_max_k(x, 10), lax.approx_min_k(x.T, 3, 0, aggregate_to_topk=False)

    x = normal(3, 20_000)
    check(search, x)
    text = jax.jit(lambda x: search(x)[0]).lower(x).compile().as_text()
    assert not re.search(r"20000\].* sort\(", text)


@pytest.mark.sample
@pytest.mark.parametrize(
    ("window", "strides", "padding", "groups", "layout"),
    [
        ((3, 3), (2, 2), "SAME", 1, "NHWC"),
        ((1, 5), (2, 3), [(0, 0), (4, -1)], 2, "NCHW"),
        ((4, 2), (4, 1), "VALID", 8, "NHWC"),
    ],
)
def test_gradients_of_strided_convolutions(window, strides, padding, groups, layout):
    def convolve(x, kernel):
        numbers = (layout, "HWIO", layout)
        return lax.conv_general_dilated(x, kernel, strides, padding, None, None, numbers, groups)

    shape = (2, 21, 22, 8) if layout == "NHWC" else (2, 8, 21, 22)
    check(with_gradient(convolve), whole(*shape), whole(*window, 8 // groups, 16))


@pytest.mark.parametrize("padding", ["SAME", "VALID", [(1, -3)]])
@pytest.mark.parametrize("taps", [3, 16, 19])
def test_a_transposed_convolution_multiplies_no_inserted_zero(padding, taps):
    def upsample(x, kernel):
        return lax.conv_transpose(x, kernel, (8,), padding)

    x, kernel = whole(2, 60, 16), whole(taps, 16, 12)
    check(with_gradient(upsample), x, kernel)
    assert work(upsample, x, kernel)[0] < 1.5 * (2 * x.size * taps * 12)


@pytest.mark.sample
@pytest.mark.parametrize("sizes", [[64] * 8, [0, 301, 1, 0, 7, 64, 65, 0], [500, 500, 3]])
def test_ragged_dot_multiplies_each_row_by_its_own_group(sizes):
    def product(rows, weights):
        return lax.ragged_dot(rows, weights, jnp.int32(sizes))

    rows, weights = whole(512, 24), whole(len(sizes), 24, 40)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        check(with_gradient(product), rows, weights)
    assert work(with_gradient(product), rows, weights)[0] < 2 * (3 * 2 * rows.size * 40)


def test_jacobi_s_method_stops_when_it_has_converged():
    x = normal(40, 16, 16)
    one_sweep = 15 * 3 * 3 * x.size
    assert work(jnp.linalg.eigvalsh, x + x.mT)[0] < 15 * one_sweep


@pytest.mark.parametrize("axis", [0, 1])
def test_joining_many_arrays(axis):
    def join(leaves):
        return jnp.concatenate([leaf.reshape(2, -1).swapaxes(0, 1 - axis) for leaf in leaves], axis)

    leaves = [whole(2 * (i % 7), 3, seed=i) for i in range(100)]
    check(join, leaves)
    check(lambda leaves: jnp.concatenate([leaf.ravel() for leaf in leaves]) * 2, leaves)


def test_a_loop_that_may_stop_early_is_not_credited_with_every_trip():
    flops, size = work(
        lambda x: lax.while_loop(lambda x: x[0] < 3, lambda x: x + 1, x), np.zeros(8, "f")
    )
    assert 0 < flops < 100
    assert size < 1000


@pytest.mark.parametrize("axes", [0, 1, 2, (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("order", [(2, 0, 1), (1, 2, 0)])
def test_a_reduction_reads_transposed_arrays_as_they_lie(order, axes):
    def spread(x, y, row):
        return abs(x.transpose(order) * row - y.transpose(order)).sum(axes)

    x, y = whole(9, 20, 33), whole(9, 20, 33, seed=1)
    args = x, y, whole(x.shape[order[-1]])
    check(spread, *args)
    sizes = ",".join(str(x.shape[dim]) for dim in order)
    assert f"[{sizes}]" not in jax.jit(spread).lower(*args).compile().as_text()


@pytest.mark.parametrize("rows", [5, 6, 7, 37])
def test_transposes_and_scatters_of_short_sides(rows):
    def rearrange(x, ids):
        return x.transpose(2, 1, 0) + 1, jax.ops.segment_sum(x.transpose(0, 2, 1), ids, 4)

    check(rearrange, whole(50, 11, rows), integers(-1, 5, 50))


@pytest.mark.parametrize(
    "padding", [(0, 0, 2), (1, 1, 2), (7, 9, 4), (-4, 3, 2), (2, -8, 5), (-1, -1, 6)]
)
def test_padding_between_the_elements_of_long_rows(padding):
    def spread(x, filler):
        return lax.pad(x, filler, [(1, 0, 1), padding]) * 2

    check(spread, whole(9, 500), np.float32(7))


@pytest.mark.parametrize("shape", [(9, 3001), (2, 5, 700)])
def test_the_first_of_equal_maxima_in_long_rows(shape):
    x = whole(*shape)
    x[1, ..., 300::50] = np.nan
    check(lambda x: (x.argmax(-1), x.argmin(-1), x.argmax(1)), x)
