"""Arrays in the Level Zero context of another library, as PyTorch's and dpnp's are."""

import ctypes
import gc
from ctypes import byref, c_size_t, c_uint32, c_void_p

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxe import _dlpack, memory

LOADER = ctypes.CDLL("libze_loader.so.1")
CONTEXT, DEVICE_MEMORY, HOST_MEMORY = 0xD, 0x15, 0x16


def description(kind):
    return (c_uint32 * 8)(kind)


def allocate(kind, number, size):
    """In a new context, on the GPU with this number."""
    jax.devices()
    driver, count, gpus = c_void_p(2), c_uint32(2), (c_void_p * 2)()
    LOADER.zeDeviceGet(driver, byref(count), gpus)
    context, base = c_void_p(), c_void_p()
    LOADER.zeContextCreate(driver, description(CONTEXT), byref(context))
    head = (context, description(DEVICE_MEMORY))
    tail = (c_size_t(size), c_size_t(64), c_void_p(gpus[number]), byref(base))
    if kind == "device":
        assert LOADER.zeMemAllocDevice(*head, *tail) == 0
    else:
        assert LOADER.zeMemAllocShared(*head, description(HOST_MEMORY), *tail) == 0
    return base.value


class Foreign:
    def __init__(self, address, count, number=0):
        self.model, self.address, self.number = np.empty(count, np.float32), address, number

    def __dlpack_device__(self):
        return _dlpack.ONEAPI, self.number

    def __dlpack__(self, max_version=None, **_):
        return _dlpack.export(self.model, self.__dlpack_device__(), max_version, 0, self.address)


@pytest.mark.parametrize("kind", ["device", "shared"])
@pytest.mark.parametrize("offset", [0, 3])
def test_views_of_one_allocation_outlive_each_other(kind, offset):
    base = allocate(kind, 0, 4000)
    whole = jnp.from_dlpack(Foreign(base, 1000))
    values = np.arange(1000, dtype=np.float32)
    memory.copy(base, values.ctypes.data, values.nbytes)
    part = jnp.from_dlpack(Foreign(base + 4 * offset, 900), copy=False)
    assert part.unsafe_buffer_pointer() == base + 4 * offset
    del whole
    gc.collect()
    np.testing.assert_array_equal(part * 2, values[offset:][:900] * 2)
    np.testing.assert_array_equal(part, values[offset:][:900])
    moved = jnp.from_dlpack(Foreign(base, 1000), device=jax.devices()[1], copy=True)
    np.testing.assert_array_equal(moved + 1, values + 1)


def test_memory_that_the_device_cannot_reach_is_refused():
    on_host = np.zeros(10, np.float32)
    too_short, elsewhere = allocate("device", 0, 36), allocate("device", 1, 40)
    for address in (on_host.ctypes.data, too_short, elsewhere):
        with pytest.raises((ValueError, RuntimeError), match="not in the memory of"):
            jnp.from_dlpack(Foreign(address, 10))
