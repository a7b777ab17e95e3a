"""Device memory for communication libraries: include/jaxe/memory.h, from Python.

Addresses are integers. A wrong argument or a malformed handle raises ValueError, a stale handle
LookupError, another user's PermissionError, and running out of memory MemoryError.
"""

import contextlib
import ctypes
import enum
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int, c_int32, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxe import _dlpack, _library, _plugin
from jaxe._jax import PLATFORM

__all__ = [
    "Device",
    "Kind",
    "Mapping",
    "Pointer",
    "allocate",
    "copy",
    "devices",
    "export",
    "free",
    "free_hook",
    "library_path",
    "query",
    "register",
    "unregister",
]

_HANDLE_BYTES = 64
_APIS = {1: "opencl", 2: "level_zero"}
_ERRORS = {3: ValueError, 5: LookupError, 7: PermissionError, 8: MemoryError}
_Hook = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)


class Kind(enum.IntEnum):
    UNREGISTERED_HOST = 0
    REGISTERED_HOST = 1
    DEVICE = 2
    SHARED = 3


class Device(NamedTuple):
    id: int
    api: str  # "opencl" or "level_zero"
    node_id: int  # the same in all processes of the machine
    platform: int  # this and the next two are the API's handles
    device: int
    context: int


class Pointer(NamedTuple):
    kind: Kind
    device: int | None
    base: int | None  # of the allocation, or of an array's block
    size: int


class _Device(ctypes.Structure):
    _fields_ = (
        ("id", c_int32),
        ("api", c_int32),
        ("node_id", c_uint64),
        ("handles", c_void_p * 3),
    )


class _Pointer(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("device", c_int32), ("base", c_void_p), ("size", c_size_t))


def _check(library: ctypes.CDLL, status: int) -> None:
    if status != 0:
        message = library.jaxe_memory_last_error().decode(errors="replace")
        raise _ERRORS.get(status, RuntimeError)(message)


@functools.cache
def _initialised() -> ctypes.CDLL:
    _plugin.add_search_prefixes()
    library = ctypes.CDLL(_library.PATH)
    library.jaxe_memory_last_error.restype = ctypes.c_char_p
    _check(library, library.jaxe_memory_init())
    return library


def _call(name: str, *arguments: Any) -> None:
    library = _initialised()
    _check(library, getattr(library, f"jaxe_memory_{name}")(*arguments))


def _address(place: int | jax.Array) -> c_void_p:
    if isinstance(place, jax.Array):
        return c_void_p(place.block_until_ready().unsafe_buffer_pointer())
    return c_void_p(place)


def _size(size: int) -> c_size_t:
    if c_size_t(size).value != size:
        raise ValueError(f"{size} is not a number of bytes")
    return c_size_t(size)


def library_path() -> str:
    """The shared library that has the functions of jaxe/memory.h."""
    return _library.PATH


def devices() -> list[Device]:
    count, device = c_int(), _Device()
    _call("device_count", ctypes.byref(count))
    found = []
    for number in range(count.value):
        _call("get_device", number, ctypes.byref(device))
        found.append(Device(device.id, _APIS[device.api], device.node_id, *device.handles))
    return found


def allocate(size: int, kind: Kind = Kind.DEVICE, device: int = 0) -> int:
    address = c_size_t()
    _call("allocate", int(kind), device, _size(size), ctypes.byref(address))
    return address.value


def free(address: int) -> None:
    _call("free", c_void_p(address))


def register(address: int, size: int) -> None:
    """Pins the caller's host memory, where the driver can."""
    _call("register", c_void_p(address), _size(size))


def unregister(address: int) -> None:
    _call("unregister", c_void_p(address))


def query(place: int | jax.Array) -> Pointer:
    answer = _Pointer()
    _call("query", _address(place), ctypes.byref(answer))
    device = answer.device if answer.device >= 0 else None
    return Pointer(Kind(answer.kind), device, answer.base, answer.size)


def copy(destination: int, source: int | jax.Array, size: int) -> None:
    _call("copy", c_void_p(destination), _address(source), _size(size))


@contextlib.contextmanager
def free_hook(hook: Callable[[int, int], object]) -> Iterator[None]:
    """Meanwhile calls `hook(base, size)`, on any thread, before memory is freed or pooled."""
    function = _Hook(lambda base, size, _: hook(base, size))
    _call("add_free_hook", function, None)
    try:
        yield
    finally:
        _call("remove_free_hook", function, None)


def export(place: int | jax.Array) -> bytes:
    """A handle for another process, which is good until the memory is freed or donated."""
    handle = ctypes.create_string_buffer(_HANDLE_BYTES)
    _call("export", _address(place), handle)
    return handle.raw


class _View:
    """Mapped memory as a DLPack producer."""

    def __init__(self, address: int, spec: jax.ShapeDtypeStruct, device: int) -> None:
        self._address, self._spec = address, spec
        self._device = _dlpack.device_of(device, on_host=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, **options: Any) -> Any:
        version = options.get("max_version")
        return _dlpack.export(self._spec, self._device, version, 0, self._address)


class Mapping:
    """The memory of a handle, at `address`, until it is closed. A context manager."""

    def __init__(self, handle: bytes, device: int | None = None) -> None:
        """Maps it on `device`, or on the one that it is on."""
        if len(handle) != _HANDLE_BYTES:
            raise ValueError(f"the handle is malformed: it has {len(handle)} bytes")
        address, size = c_size_t(), c_size_t()
        where = -1 if device is None else device
        _call("map", bytes(handle), where, ctypes.byref(address), ctypes.byref(size))
        self.address: int = address.value
        self.size: int = size.value
        self._is_open = True

    def array(self, shape: Sequence[int], dtype: DTypeLike) -> jax.Array:
        """The memory as an array, without a copy. The array keeps it mapped."""
        if not self._is_open:
            raise ValueError("the mapping is closed")
        spec = jax.ShapeDtypeStruct(tuple(shape), dtype)
        if not 0 <= math.prod(shape) * np.dtype(dtype).itemsize <= self.size:
            raise ValueError(f"{spec} does not fit the {self.size} bytes that are mapped")
        jax.devices(PLATFORM)  # the backend installs its DLPack import when it starts
        return jax.dlpack.from_dlpack(_View(self.address, spec, query(self.address).device or 0))

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            _call("unmap", c_void_p(self.address))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
