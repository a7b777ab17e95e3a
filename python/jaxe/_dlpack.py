"""DLPack without copies. jaxlib would export our arrays in no form that NumPy takes."""

import ctypes
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxe import _library
from jaxe._jax import backend, foreign

# DLDeviceType, and the flags of a versioned tensor.
CPU, ONEAPI = 1, 14
READ_ONLY, IS_COPIED = 1, 2

# DLDataTypeCode, by the dtype's name or by its name less its width.
_TYPE_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "complex": 5,
    "bool": 6,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("dims", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def device_of(device_id: int, *, on_host: bool) -> tuple[int, int]:
    return (CPU, 0) if on_host else (ONEAPI, device_id)


def _strides(array: Any) -> list[int]:
    strides, step = [0] * array.ndim, 1
    for dim in reversed(array.format.layout.major_to_minor):
        strides[dim], step = step, step * array.shape[dim]
    return strides


def export(
    array: Any,
    device: tuple[int, int],
    max_version: tuple[int, int] | None,
    flags: int,
    address: int | None = None,
) -> Any:
    """A capsule of the memory at `address`, or without one of the jax.Array `array` itself."""
    name, bits = array.dtype.name, 8 * array.dtype.itemsize
    code = _TYPE_CODES.get(name, _TYPE_CODES.get(name.removesuffix(str(bits))))
    if code is None:
        raise BufferError(f"{name} has no DLPack equivalent")
    dims = (ctypes.c_int64 * array.ndim)(*array.shape)
    data = array.unsafe_buffer_pointer() if address is None else address
    tensor = _Tensor(data, *device, array.ndim, code, bits, 1, dims)
    if address is None:
        tensor.strides = (ctypes.c_int64 * array.ndim)(*_strides(array))
    versioned = max_version is not None and max_version[0] >= 1
    return _library.export(ctypes.byref(tensor), address is None, versioned, flags)


def _is_ours(array: jax.Array) -> bool:
    devices = array.sharding.device_set
    return len(devices) == 1 and backend.is_ours(next(iter(devices)))


def _array_device(stock: Callable[..., Any], array: jax.Array) -> Any:
    if not _is_ours(array):
        return stock(array)
    array.unsafe_buffer_pointer()
    (device,) = array.devices()
    return device_of(device.local_hardware_id, on_host=_library.exposed_is_on_host())


def _export_array(stock: Callable[..., Any], array: Any, **options: Any) -> Any:
    if not _is_ours(array):
        return stock(array, **options)
    wanted, copy = options.get("dl_device"), options.get("copy")
    moves = wanted is not None and tuple(wanted) != array.__dlpack_device__()
    if moves and wanted and wanted[0] != CPU:
        return stock(array, **options)
    if moves and copy is False:
        raise BufferError("the array is in device memory, and copy=False forbids moving it")
    if moves:
        array = jax.device_put(array, array.sharding.with_memory_kind("pinned_host"))
    elif copy:
        array = jnp.array(array, copy=True)
    array.block_until_ready()
    flags = IS_COPIED if moves or copy else READ_ONLY
    return export(array, array.__dlpack_device__(), options.get("max_version"), flags)


class _Claimed:
    """A producer's host array, claiming to be on one of our devices."""

    def __init__(self, producer: Any, device_id: int) -> None:
        self.__dlpack__ = producer.__dlpack__
        self.__dlpack_device__ = lambda: (CPU, device_id)


def _import_array(
    stock: Callable[..., Any], external_array: Any, device: Any = None, copy: bool | None = None
) -> Any:
    """Host memory goes to the device that is asked for, else the default one, if that is ours."""
    if not hasattr(external_array, "__dlpack__") or not hasattr(
        external_array, "__dlpack_device__"
    ):
        return stock(external_array, device, copy)
    source = external_array.__dlpack_device__()[0]
    # jaxlib can make a view for a plugin, but not a copy.
    view = foreign.from_dlpack_on_our_platform(stock, source)
    if source == ONEAPI:
        array = view(external_array, device if copy is False else None, False)
        return jax.device_put(jnp.array(array, copy=True) if copy else array, device)
    target = _target_device(external_array, device) if source == CPU else None
    if target is None or not backend.is_ours(target):
        return stock(external_array, device, copy)
    if not copy:
        try:
            return view(_Claimed(external_array, target.local_hardware_id), device, False)
        except (ValueError, jax.errors.JaxRuntimeError):
            if copy is False:
                raise
    on_host = stock(external_array, jax.local_devices(backend="cpu")[0], copy)
    return jax.device_put(on_host, device or target, may_alias=False).block_until_ready()


def _target_device(external_array: Any, placement: Any) -> Any:
    if placement is None and isinstance(external_array, jax.Array):
        placement = external_array.sharding
    placement = getattr(placement, "sharding", placement)  # of a Format
    if isinstance(placement, jax.sharding.Sharding):
        return next(iter(placement.device_set))
    return placement or backend.default_device()


def install() -> None:
    foreign.intercept_dlpack(_array_device, _export_array, _import_array)
