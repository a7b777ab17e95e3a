"""What a Pallas kernel means, without `interpret`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

import jaxe
from tests.python.ops.checks import assert_matches, distinct, run, whole


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def add_position(x, out):
    out[...] = x[...] + 100 * pl.program_id(0) + pl.program_id(1)


@pytest.mark.parametrize("shape", [(16, 8), (19, 9), (3, 11)])
def test_blocks_that_overhang_their_array(shape):
    x = distinct(*shape)
    block = pl.BlockSpec((8, 4), lambda i, j: (i, j))
    grid = pl.cdiv(shape[0], 8), pl.cdiv(shape[1], 4)
    kernel = pl.pallas_call(add_position, like(x), grid=grid, in_specs=[block], out_specs=block)
    rows, columns = np.indices(shape, np.float32)
    assert_matches(run(kernel, x), x + 100 * (rows // 8) + columns // 4)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_an_output_keeps_its_block_and_scratch_lasts_under_vmap(dtype):
    def body(x, out, total):
        @pl.when(pl.program_id(1) == 0)
        def _start():
            total[...] = out[...] = jnp.zeros(out.shape, dtype)

        total[...] += x[...]
        out[...] += total[...]

    kernel = pl.pallas_call(
        body,
        jax.ShapeDtypeStruct((3, 5), dtype),
        grid=(3, 4),
        in_specs=[pl.BlockSpec((None, None, 5), lambda i, k: (i, k, 0))],
        out_specs=pl.BlockSpec((None, 5), lambda i, k: (i, 0)),
        scratch_shapes=[pltpu.VMEM((5,), jnp.dtype(dtype))],
    )
    x = whole(2, 3, 4, 5, dtype=dtype)
    assert_matches(run(jax.vmap(kernel), x), x.cumsum(2).sum(2))


def test_a_table_picks_aliased_blocks_and_cannot_leave_the_array():
    def body(_, old, out):
        out[...] = old[...] + 1

    page = pl.BlockSpec((None, 4), lambda i, table: (table[i], 0))

    def update(count, table, pages):
        spec = pltpu.PrefetchScalarGridSpec(1, (count,), [page], page)
        return pl.pallas_call(body, like(pages), grid_spec=spec, input_output_aliases={1: 0})(
            table, pages
        )

    pages = distinct(6, 4)
    got = run(update, np.int32(4), np.array([4, 1, 10**9, -(10**9), 2], np.int32), pages)
    assert_matches(got[1:5], pages[1:5] + np.float32([[1], [0], [0], [1]]))


def test_elements_with_padding_give_a_stencil_its_halo():
    def body(x, out):
        out[...] = x[:-2] + x[2:]

    x = distinct(12)
    kernel = pl.pallas_call(
        body,
        like(x),
        grid=(3,),
        in_specs=[pl.BlockSpec((pl.Element(6, (1, 1)),), lambda i: (4 * i,))],
        out_specs=pl.BlockSpec((4,), lambda i: (i,)),
    )
    assert_matches(run(kernel, x)[1:-1], x[:-2] + x[2:])


def test_local_dma():
    def body(x, out, buffer, semaphore):
        @pl.loop(0, 3)
        def _copy(i):
            pltpu.async_copy(x.at[2 - i], buffer, semaphore).wait()
            buffer[...] *= 2
            pltpu.async_copy(buffer, out.at[i], semaphore).wait()

    x, anywhere = distinct(3, 8), pl.BlockSpec(memory_space=pl.ANY)
    scratch = [pltpu.VMEM((8,), jnp.float32), pltpu.SemaphoreType.DMA]
    kernel = pl.pallas_call(
        body, like(x), in_specs=[anywhere], out_specs=anywhere, scratch_shapes=scratch
    )
    assert_matches(run(kernel, x), 2 * x[::-1])


@pytest.mark.parametrize(("length", "step"), [(8, 3), (10, 4), (12, 4)])
def test_a_slice_that_overhangs_is_not_shifted(length, step):
    def body(x, windows, out, sums):
        out[...] = sums[...] = jnp.zeros(length)

        @pl.loop(0, 3)
        def _step(i):
            here = pl.ds(i * step, 4)
            windows[i] = x[here]
            out[here] = x[here] + i
            jax.ref.addupdate(sums, here, x[here])

    x = distinct(length)
    shapes = [jax.ShapeDtypeStruct((3, 4), jnp.float32), like(x), like(x)]
    windows, out, sums = run(pl.pallas_call(body, shapes), x)
    want_out, want_sums = np.zeros((2, length), np.float32)
    for i in range(3):
        here = slice(i * step, i * step + 4)
        assert_matches(windows[i, : len(x[here])], x[here])
        want_out[here] = x[here] + i
        want_sums[here] += x[here]
    assert_matches((out, sums), (want_out, want_sums))


@pytest.mark.parametrize("count", [0, 3, 5])
def test_a_dma_of_a_traced_size(count):
    def body(count, x, out, semaphore):
        out[...] = jnp.zeros(out.shape)
        rows = count[0]
        pltpu.async_copy(x.at[1, pl.ds(4, rows)], out.at[pl.ds(2, rows)], semaphore).wait()

    x, want = distinct(2, 9, 8), np.zeros((7, 8), np.float32)
    want[2 : 2 + count] = x[1, 4 : 4 + count]
    kernel = pl.pallas_call(body, like(want), scratch_shapes=[pltpu.SemaphoreType.DMA])
    assert_matches(run(kernel, np.int32([count]), x), want)


def test_hints_do_nothing_and_the_hardware_generator_is_refused():
    def body(x, out, seeds):
        pl.delay(10)
        out[...] = x[...]
        if seeds:
            pltpu.prng_seed(1)

    x = whole(8)
    assert_matches(run(pl.pallas_call(lambda *refs: body(*refs, False), like(x)), x), x)
    with pytest.raises(NotImplementedError, match=r"test_kernels.py:\d+.*random generator"):
        run(pl.pallas_call(lambda *refs: body(*refs, True), like(x)), x)


@pytest.mark.parametrize("rows", [24, 20])
def test_a_pipeline_inside_pl_kernel(rows):
    def double(x, out):
        out[...] = 2 * x[...]

    def body(x, out):
        block = pl.BlockSpec((8, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(double, grid=(3,), in_specs=[block], out_specs=[block])(x, out)

    x = distinct(rows, 128)
    if hasattr(pltpu, "create_tensorcore_mesh"):
        mesh = pltpu.create_tensorcore_mesh("core", num_cores=1)
    else:
        mesh = pltpu.TensorCoreMesh(axis_name="core", num_cores=1)
    assert_matches(run(pl.kernel(body, like(x), mesh=mesh), x), 2 * x)


def test_remote_dma_is_refused_with_its_line():
    def body(x, out, sent, received):
        pltpu.async_remote_copy(x, out, sent, received, 0, pl.DeviceIdType.LOGICAL).wait()

    x = whole(8)
    kernel = pl.pallas_call(body, like(x), scratch_shapes=[pltpu.SemaphoreType.DMA] * 2)
    with pytest.raises(NotImplementedError, match=r"test_kernels.py:\d+.*remote DMA"):
        run(kernel, x)


def test_mosaic_gpu_is_refused_by_name():
    from jax._src.pallas.mosaic_gpu import core

    x = whole(8, 8)
    kernel = pl.pallas_call(
        add_position, like(x), grid=(1, 1), compiler_params=core.CompilerParams()
    )
    with pytest.raises(NotImplementedError, match=r"add_position at .*Mosaic GPU"):
        run(kernel, x)


def test_the_profile_names_the_kernel():
    def body(x, out):
        out[...] = lax.sin(x[...])

    x = jnp.ones(8)
    kernels = jaxe.profile(jax.jit(pl.pallas_call(body, like(x), name="my_sine")), x)
    assert any("my_sine" in each.op for each in kernels)
