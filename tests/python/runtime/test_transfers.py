import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout

from tests.python.processes import EMULATED_MEMORY

CUBE = np.arange(5 * 37 * 66, dtype=np.float32).reshape(5, 37, 66)
VIEWS = {
    "dense": CUBE,
    "fortran": np.asfortranarray(CUBE),
    "rotated": CUBE.transpose(1, 2, 0),
    "stepped": CUBE[::2, 1::3, ::5],
    "reversed": CUBE[::-1, :, ::-1],
    "broadcast": np.broadcast_to(CUBE[0, :, :1], (4, 37, 9)),
    "unaligned": np.frombuffer(b"\0" + CUBE.tobytes(), np.float32, offset=1),
    "scalar": np.float32(3),
    "empty": CUBE[:, :0],
    "large": np.arange(3_000_001, dtype=np.int32),
}


@pytest.mark.parametrize("name", VIEWS)
def test_any_host_strides_make_the_round_trip(name):
    np.testing.assert_array_equal(jax.device_put(VIEWS[name]), VIEWS[name], strict=True)


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int2", "uint4", "int8", "float4_e2m1fn", "float8_e5m2", "bfloat16", "complex64"],
)
def test_every_width_makes_the_round_trip(dtype):
    host = (np.arange(35) % 2).reshape(5, 7).astype(getattr(ml_dtypes, dtype, dtype)).T
    back = np.asarray(jax.device_put(host))
    assert back.dtype == host.dtype
    assert back.tobytes() == host.tobytes()


def test_the_array_does_not_follow_later_changes_of_its_source():
    host = np.zeros(1000, np.float32)
    array = jax.device_put(host, may_alias=False).block_until_ready()
    host[:] = 1
    assert not np.asarray(array).any()


def test_numpy_views_the_memory_if_the_host_can_touch_it():
    array = jnp.arange(100.0) + 1
    assert (np.asarray(array).ctypes.data == array.unsafe_buffer_pointer()) != EMULATED_MEMORY
    assert array.unsafe_buffer_pointer() % 64 == 0


def test_a_view_outlives_deletion_and_donation():
    double = jax.jit(lambda x: x * 2, donate_argnums=0)
    array = jax.device_put(np.ones(1000, np.float32))
    view = np.asarray(array)
    doubled = double(array)
    np.testing.assert_array_equal(doubled, 2)
    del array, doubled
    jnp.zeros(1000).block_until_ready()
    np.testing.assert_array_equal(view, 1)


def test_arrays_move_to_and_from_xla_cpu():
    there = jax.device_put(jnp.arange(5) + 1, jax.devices("cpu")[0])
    assert (jax.device_put(there, jax.devices()[0]) * 2).tolist() == [2, 4, 6, 8, 10]


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_host_memory_kinds_are_kept(kind):
    array = jnp.arange(6.0)
    on_host = array.sharding.with_memory_kind(kind)
    moved = jax.device_put(array, on_host)
    result = jax.jit(lambda x: x + 1, out_shardings=on_host)(array)
    assert moved.sharding.memory_kind == result.sharding.memory_kind == kind
    np.testing.assert_array_equal(moved, np.arange(6))
    np.testing.assert_array_equal(jax.device_put(result, array.sharding), np.arange(1, 7))


def test_a_program_takes_an_argument_in_host_memory():
    on_device = jnp.zeros(1).sharding
    moved = jax.device_put(np.arange(6.0), on_device.with_memory_kind("pinned_host"))
    result = jax.jit(lambda x: jax.device_put(x, on_device) * 2)(moved)
    assert result.sharding.memory_kind == "device"
    np.testing.assert_array_equal(result, np.arange(0, 12, 2))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_layout_is_honoured(order):
    sharding = jnp.zeros(1).sharding
    wanted = Format(Layout(order), sharding)
    placed = jax.device_put(CUBE, wanted)
    assert placed.format.layout.major_to_minor == order
    exported = np.from_dlpack(placed, device="cpu")
    assert exported.transpose(order).flags.c_contiguous
    for got in (placed, exported, placed + 0, jax.device_put(placed, jax.devices("cpu")[0])):
        np.testing.assert_array_equal(got, CUBE)
    step = jax.jit(
        lambda x, y: (x + y, x.sum(1)),
        in_shardings=(wanted, sharding),
        out_shardings=(wanted, sharding),
        donate_argnums=0,
    )
    doubled, sums = step(jax.device_put(CUBE, wanted), CUBE)
    assert doubled.format.layout.major_to_minor == order
    np.testing.assert_array_equal(doubled, 2 * CUBE)
    np.testing.assert_array_equal(sums, CUBE.sum(1))
    on_host = jax.device_put(placed, sharding.with_memory_kind("pinned_host"))
    np.testing.assert_array_equal(on_host, CUBE)


def test_a_tiled_layout_is_refused():
    array = jnp.ones((8, 8))
    tiled = Format(Layout((0, 1), tiling=((4, 4),)), array.sharding)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"UNIMPLEMENTED.*result 0 the layout"):
        jax.jit(jnp.negative, out_shardings=tiled)(array)
