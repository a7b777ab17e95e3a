"""Programs run at once where that changes nothing, and in order elsewhere."""

import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.xla_metadata import set_xla_metadata

import jaxe
from tests.python.ops.checks import assert_matches, check, distinct, run, whole


def array_of(*shape, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def declared(*semantics):
    return {"compiler_params": pltpu.CompilerParams(dimension_semantics=semantics)}


def may_be_parallel(fn, *args):
    return 'jaxe_parallel = "true"' in jax.jit(fn).lower(*args).as_text()


# An output's index map over a grid of 6 x 4, and whether any axis is independent.
INDEX_MAPS = {
    "plain": (lambda i, j: (i, j), True),
    "swapped": (lambda i, j: (j, i), True),
    "reversed": (lambda i, j: (5 - i, 0), True),
    "inner axis": (lambda i, j: (0, j), True),
    "pairs": (lambda i, j: (i // 2, j), True),
    "pairs alone": (lambda i, j: (i // 2, 0), False),
    "diagonals": (lambda i, j: ((i + j) % 6, 0), False),
    "constant": (lambda i, j: (1, 1), False),
}


@pytest.mark.parametrize("params", [{}, declared("parallel", "parallel")], ids=["", "declared"])
@pytest.mark.parametrize("name", INDEX_MAPS)
def test_blocks_that_programs_share_are_updated_in_order(name, params):
    index_map, is_parallel = INDEX_MAPS[name]

    def body(_, out):
        out[...] = 3 * out[...] + 4 * pl.program_id(0) + pl.program_id(1)

    x = whole(93, 700, dtype="int32")
    block = pl.BlockSpec((16, 128), index_map)
    kernel = pl.pallas_call(
        body,
        x,
        grid=(6, 4),
        in_specs=[block],
        out_specs=block,
        input_output_aliases={0: 0},
        **params,
    )
    want = x.copy()
    for i, j in itertools.product(range(6), range(4)):
        row, column = index_map(i, j)
        part = want[16 * row : 16 * row + 16, 128 * column : 128 * column + 128]
        part[...] = 3 * part + 4 * i + j
    assert_matches(run(kernel, x), want)
    assert may_be_parallel(kernel, x) == is_parallel


def running_sum(is_start):
    def body(x, out, total):
        @pl.when(is_start(pl.program_id(0), pl.program_id(1)))
        def _start():
            total[...] = jnp.zeros(total.shape)

        total[...] += x[...]
        out[...] = total[...]

    block = pl.BlockSpec((None, None, 64), lambda i, j: (i, j, 0))
    return pl.pallas_call(
        body,
        array_of(5, 3, 64),
        grid=(5, 3),
        in_specs=[block],
        out_specs=block,
        scratch_shapes=[pltpu.VMEM((64,), jnp.float32)],
    )


@pytest.mark.parametrize(
    ("is_start", "is_parallel"),
    [
        (lambda i, j: j == 0, True),
        (lambda i, j: j >= 0, True),
        (lambda i, j: (i == 0) & (j == 0), False),
        (lambda i, j: i == 0, False),
        (lambda i, j: (i % 2 == 0) & (j == 0), False),
    ],
)
def test_scratch_that_is_carried_along_an_axis_keeps_it_in_order(is_start, is_parallel):
    x = whole(5, 3, 64)
    want, total = x.copy(), 0
    for i, j in itertools.product(range(5), range(3)):
        want[i, j] = total = x[i, j] + (0 if is_start(i, j) else total)
    assert_matches(run(running_sum(is_start), x), want)
    assert may_be_parallel(running_sum(is_start), x) == is_parallel


def test_an_aliased_input_that_reads_a_neighbour_keeps_the_order():
    def body(before, out):
        out[...] = before[...] + 1

    x = whole(40, 256)
    kernel = pl.pallas_call(
        body,
        x,
        grid=(39,),
        in_specs=[pl.BlockSpec((1, 256), lambda i: (i, 0))],
        out_specs=pl.BlockSpec((1, 256), lambda i: (i + 1, 0)),
        input_output_aliases={0: 0},
    )
    assert_matches(run(kernel, x), x[0] + np.arange(40, dtype=np.float32)[:, None])
    assert not may_be_parallel(kernel, x)


def test_blocks_that_no_program_writes_hold_zeros():
    def body(x, out):
        out[:4] = x[:4]

    x = distinct(32, 128)
    block = pl.BlockSpec((8, 128), lambda i: (i, 0))
    for count in (3, 4):
        kernel = pl.pallas_call(body, x, grid=(count,), in_specs=[block], out_specs=block)
        rows = np.arange(32)[:, None]
        assert_matches(run(kernel, x), np.where((rows % 8 < 4) & (rows < 8 * count), x, 0))


@pytest.mark.parametrize("has_loop", [False, True])
def test_edge_blocks_leave_their_neighbours_alone(has_loop):
    def body(x, out):
        out[...] = lax.fori_loop(0, 2, lambda _, y: y + 1, x[...]) if has_loop else x[...] + 2

    x = distinct(5, 67, 259)
    block = pl.BlockSpec((2, 32, 128), lambda *position: position)
    kernel = pl.pallas_call(body, x, grid=(3, 3, 3), in_specs=[block], out_specs=block)
    assert_matches(run(kernel, x), x + 2)
    assert may_be_parallel(kernel, x)


@pytest.mark.parametrize("count", [0, 1, 301])
def test_a_parallel_grid_and_its_loops_may_have_traced_lengths(count):
    def body(steps, x, out):
        out[...] = lax.fori_loop(0, steps[pl.program_id(0)], lambda i, y: y + i, x[...])

    def update(count, steps, x):
        row = pl.BlockSpec((None, 128), lambda i, _: (i, 0))
        spec = pltpu.PrefetchScalarGridSpec(1, (count,), [row], row)
        kernel = pl.pallas_call(
            body, x, grid_spec=spec, input_output_aliases={1: 0}, **declared("parallel")
        )
        return kernel(steps, x)

    args = np.int32(count), np.arange(400, dtype=np.int32) % 7, whole(400, 128, dtype="int32")
    added = args[1] * (args[1] - 1) // 2 * (np.arange(400) < count)
    assert_matches(run(update, *args), args[2] + added[:, None].astype(np.int32))
    assert may_be_parallel(update, *args)


def test_a_grid_that_may_take_long_runs_whole():
    """A GPU cuts it into launches, for its watchdog."""

    def body(x, out):
        out[...] = x[...] + 1

        @pl.when(x[0] < -1)
        def _never():
            out[...] = lax.fori_loop(0, 10**6, lambda i, y: y * y + i, x[...])

    x = np.arange(701 * 32, dtype=np.int32).reshape(701, 32)
    row = pl.BlockSpec((None, 32), lambda i: (i, 0))
    assert_matches(
        run(pl.pallas_call(body, x, grid=(701,), in_specs=[row], out_specs=row), x), x + 1
    )


def matmul(x, y):
    def body(x, y, out, total):
        @pl.when(pl.program_id(2) == 0)
        def _start():
            total[...] = jnp.zeros(total.shape)

        total[...] += jnp.dot(x[...], y[...], preferred_element_type=jnp.float32)
        out[...] = total[...]

    return pl.pallas_call(
        body,
        array_of(len(x), y.shape[1]),
        grid=(pl.cdiv(len(x), 64), y.shape[1] // 64, len(y) // 128),
        in_specs=[
            pl.BlockSpec((64, 128), lambda i, j, k: (i, k)),
            pl.BlockSpec((128, 64), lambda i, j, k: (k, j)),
        ],
        out_specs=pl.BlockSpec((64, 64), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((64, 64), jnp.float32)],
    )(x, y)


def test_a_grid_is_one_launch():
    x, y = whole(500, 256, dtype="bfloat16"), whole(256, 256, dtype="bfloat16")
    assert_matches(run(matmul, x, y), x.astype(np.float32) @ y.astype(np.float32))
    if len(os.sched_getaffinity(0)) > 1 or os.environ.get("JAXE_TARGET"):
        kernels = jaxe.profile(jax.jit(matmul), *jax.device_put((x, y)))
        assert [each.calls for each in kernels if each.flops >= 2 * 500 * 256 * 256] == [1]


def test_a_parallel_grid_inside_a_loop():
    def twice(x, y):
        return lax.fori_loop(0, 2, lambda _, x: matmul(x, y) % 5, x)

    x, y = whole(128, 128), whole(128, 128, seed=1)
    assert_matches(run(twice, x, y), (x @ y % 5) @ y % 5)


@pytest.mark.parametrize("size", [3, 40, 500])
def test_short_loops_in_a_parallel_grid_among_temporaries(size):
    def body(x, y, out):
        out[...] = lax.fori_loop(0, 3, lambda i, total: total + i * y[...], x[...])

    def among_others(x, y):
        row = pl.BlockSpec((None, 4), lambda i: (i, 0))
        kernel = pl.pallas_call(body, x, grid=(size,), in_specs=[row, row], out_specs=row)
        first = kernel(x.cumsum(0), y.cumsum(0))
        return kernel(first, first[::-1]) + first

    x, y = whole(size, 4, dtype="int32"), whole(size, 4, dtype="int32", seed=1)
    first = (x + 3 * y).cumsum(0, np.int32)
    assert_matches(run(among_others, x, y), 2 * first + 3 * first[::-1])


def test_a_marked_loop_that_replaces_its_state_runs_in_order():
    def total(x):
        def trip(state):
            return state[0] + 1, 3 * state[1] + x[state[0]]

        with set_xla_metadata(jaxe_parallel="true"):
            return lax.while_loop(lambda state: state[0] < len(x), trip, (0, x[0]))[1]

    check(total, whole(200, 3000, dtype="int32"))
