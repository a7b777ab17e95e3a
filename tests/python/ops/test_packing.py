"""Arrays of four bits or fewer have no gaps in device memory, and no user can tell otherwise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental.layout import Format, Layout

from tests.python.ops.checks import PLATFORM, assert_matches, integers, run, whole

BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
LAYERS, SIDE = 3, 256


def codes(*shape, dtype="int4", seed=0):
    return integers(0, 2 ** BITS[dtype], *shape, dtype="uint8", seed=seed).view(jnp.dtype(dtype))


def put(x):
    return jax.device_put(x, jax.devices(PLATFORM)[0])


def same_bits(got, want):
    np.testing.assert_array_equal(np.asarray(got).view(np.uint8), want.view(np.uint8), strict=True)


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (7,), (5, 13), (4, 32)])
@pytest.mark.parametrize("dtype", BITS)
def test_a_buffer_takes_whole_words_and_gives_back_its_elements(dtype, shape):
    x = codes(*shape, dtype=dtype)
    array = put(x)
    use = jax.jit(lambda x: x).lower(array).compile().memory_analysis()
    assert use.output_size_in_bytes == -(-x.size * BITS[dtype] // 32) * 4
    same_bits(array, x)
    same_bits(put(x.T), x.T.copy())
    same_bits(jax.device_put(array, jax.devices("cpu")[0]), x)


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(), (5, 13), (6, 64)])
@pytest.mark.parametrize("dtype", ["int4", "uint2", "float4_e2m1fn"])
def test_programs_read_and_write_them(dtype, shape):
    x = codes(*shape, dtype=dtype)
    wide = x.astype(np.float32)
    same, moved, read, written = run(
        lambda x, wide: (x, x.T, x.astype(wide.dtype), wide.astype(dtype)), x, wide
    )
    same_bits(same, x)
    same_bits(moved, x.T.copy())
    assert_matches(read, wide)
    same_bits(written, x)


def in_scan(x, weights):
    return lax.scan(lambda x, w: (jnp.sign(w.astype(x.dtype) @ x), None), x, weights)[0]


def in_nested_loops(x, weights):
    return lax.while_loop(
        lambda state: state[0] < 2 + 0 * weights[0, 0, 0].astype(jnp.int32),
        lambda state: (state[0] + 1, in_scan(state[1], weights)),
        (0, x),
    )[1]


def in_branch(x, weights):
    return lax.cond(x.sum() < 1e6, in_scan, lambda x, w: x + w[0, 0].astype(x.dtype), x, weights)


@pytest.mark.parametrize("fn", [in_scan, in_nested_loops, in_branch])
def test_weights_stay_packed_in_control_flow(fn):
    x, weights = whole(SIDE), codes(LAYERS, SIDE, SIDE)
    assert_matches(run(fn, x, weights), run(fn, x, weights.astype(np.int8), platform="cpu"))
    use = jax.jit(fn).lower(put(x), put(weights)).compile().memory_analysis()
    assert use.argument_size_in_bytes == x.nbytes + weights.size // 2
    assert use.temp_size_in_bytes < SIDE * SIDE // 2


@pytest.mark.parametrize("width", [64, 21])
def test_a_donated_cache_takes_a_row(width):
    cache, row = codes(SIDE, width), codes(1, width, seed=1)
    update = jax.jit(lambda c, r, at: lax.dynamic_update_slice(c, r, (at, 0)), donate_argnums=0)
    given = put(cache)
    address = given.unsafe_buffer_pointer()
    updated = update(given, put(row), 9)
    assert updated.unsafe_buffer_pointer() == address
    same_bits(updated, np.concatenate([cache[:9], row, cache[10:]]))


def test_a_loop_may_change_them():
    def fill(table):
        return lax.fori_loop(0, 5, lambda i, t: t.at[i, i].set(i.astype(t.dtype)), table)

    want = codes(5, 7)
    got = run(fill, want)
    want[range(5), range(5)] = range(5)
    same_bits(got, want)


def test_other_layouts_and_memories():
    x, device = codes(6, 11), jax.devices(PLATFORM)[0]
    place = jax.sharding.SingleDeviceSharding(device)
    columns = jax.device_put(put(x), Format(Layout((1, 0)), place))
    same_bits(columns, x)
    assert_matches(np.asarray(columns.astype(jnp.int32)), x.astype(np.int32))
    host = place.with_memory_kind("pinned_host")
    offloaded = jax.jit(lambda x: x.T, out_shardings=host)(put(x))
    same_bits(offloaded, x.T.copy())
    same_bits(jax.jit(lambda x: jax.device_put(x, place).T, out_shardings=place)(offloaded), x)
