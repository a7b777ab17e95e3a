import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxe
from tests.python.processes import EMULATED_MEMORY


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.float16, np.float32, np.complex64])
def test_numpy_takes_an_array(dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    array = jnp.asarray(host)
    assert array.__dlpack_device__() == ((14, 0) if EMULATED_MEMORY else (1, 0))
    taken = np.from_dlpack(array, device="cpu")
    np.testing.assert_array_equal(taken, host, strict=True)
    assert (taken.ctypes.data == array.unsafe_buffer_pointer()) != EMULATED_MEMORY


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float8_e4m3fn])
def test_jax_takes_its_own_array_and_keeps_the_memory_from_donation(dtype):
    array = jnp.ones(100, dtype)
    taken = jax.dlpack.from_dlpack(array)
    assert taken.device == array.device
    assert taken.unsafe_buffer_pointer() == array.unsafe_buffer_pointer()
    negate = jax.jit(jnp.negative, donate_argnums=0)
    assert negate(array)[0] == -1
    assert taken[0] == 1


def test_a_copy_is_made_when_asked_for():
    array = jnp.arange(3.0)
    assert (
        np.from_dlpack(array, device="cpu", copy=True).ctypes.data != array.unsafe_buffer_pointer()
    )
    host = np.zeros(3, np.float32)
    taken = jnp.from_dlpack(host, copy=True)
    host[:] = 1
    assert taken.tolist() == [0, 0, 0]


def test_jax_takes_a_numpy_array_and_lets_it_go():
    jax.devices()
    host = np.arange(1001, dtype=np.float32)[1:]
    taken = jnp.from_dlpack(host)
    assert taken.device == jax.devices()[0]
    assert (taken.unsafe_buffer_pointer() == host.ctypes.data) != EMULATED_MEMORY
    assert jax.jit(lambda x: x + 1, donate_argnums=0)(taken)[0] == 2
    assert host[0] == 1
    owner = weakref.ref(host)
    del host, taken
    gc.collect()
    assert owner() is None


def test_other_strides_are_copied_unless_that_is_forbidden():
    host = np.arange(6, dtype=np.float32).reshape(2, 3).T
    np.testing.assert_array_equal(jnp.from_dlpack(host, device=jax.devices()[0]), host)
    with pytest.raises((RuntimeError, ValueError), match="row-major"):
        jnp.from_dlpack(host, copy=False)


def test_xla_cpus_arrays_are_left_to_jax():
    cpu = jax.devices("cpu")[0]
    array = jnp.from_dlpack(np.arange(3, dtype=np.int32), device=cpu)
    assert jnp.from_dlpack(array).device == cpu
    assert np.from_dlpack(array).tolist() == [0, 1, 2]


def test_a_dtype_that_dlpack_packs_is_refused():
    with pytest.raises(BufferError, match="int4 has no DLPack equivalent"):
        jnp.zeros(2, jnp.int4).__dlpack__()


def test_the_device_of_a_pointer():
    array = jnp.zeros(1000)
    for offset in (0, 1234):
        assert jaxe.get_device_ordinal(array.unsafe_buffer_pointer() + offset) == array.device.id
    on_host = jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))
    for pointer in (0, -1, np.zeros(4).ctypes.data, on_host.unsafe_buffer_pointer()):
        with pytest.raises(ValueError, match="not in the memory of a oneAPI device"):
            jaxe.get_device_ordinal(pointer)
