"""Filling the execution context from Python."""

import contextlib
import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax

from jaxe import _library

# The clean-up of each context that is open, or that an execution still uses.
_cleanups: dict[int, contextlib.ExitStack] = {}
_keys = itertools.count()


@_library.Finish
def _finish(key: int) -> None:
    _cleanups.pop(key).close()


def _type_id(ffi_type: str | int) -> int:
    if not isinstance(ffi_type, str):
        return ffi_type
    type_id = _library.find_type(ffi_type.encode())
    if type_id == 0:
        raise ValueError(f"no FFI type is registered as {ffi_type!r}")
    return type_id


def _address(data: Any) -> int:
    if isinstance(data, int):
        return data
    if isinstance(data, ctypes.c_void_p):
        return data.value or 0
    return _library.address_in(data) if _library.is_capsule(data) else ctypes.addressof(data)


class ExecutionContext:
    """User data for FFI handlers, keyed by type. `execution_context` makes one."""

    def __init__(self, handle: int, cleanup: contextlib.ExitStack) -> None:
        self._handle: int | None = handle
        self._cleanup = cleanup

    def _open_handle(self) -> int:
        if self._handle is None:
            raise ValueError("the execution context's block has ended")
        return self._handle

    def insert(
        self, ffi_type: str | int, data: Any, deleter: Callable[[Any], object] | None = None
    ) -> None:
        """Adds `data` (an address, a capsule or a ctypes object) under a type's name or id.

        `data` is kept alive until the block and the executions that it started have ended. Then
        `deleter(data)` is called, once.
        """
        try:
            _library.insert(self._open_handle(), _type_id(ffi_type), _address(data))
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        self._cleanup.callback(deleter or (lambda _: None), data)

    def lookup(self, ffi_type: str | int) -> int:
        """The address that is held for a type."""
        address = ctypes.c_void_p()
        try:
            _library.lookup(self._open_handle(), _type_id(ffi_type), address)
        except RuntimeError as error:
            raise KeyError(str(error)) from None
        return address.value or 0

    @property
    def address(self) -> int:
        """Of the C++ `jaxe::ExecutionContext`, for native code to fill while the block is open."""
        return self._open_handle()


@contextlib.contextmanager
def execution_context() -> Iterator[ExecutionContext]:
    """Gives the programs that this thread starts inside the block the entries of a new context."""
    jax.devices()  # types are registered when the backends start
    key = next(_keys)
    cleanup = _cleanups[key] = contextlib.ExitStack()
    handle = _library.open_context(_finish, key)
    context = ExecutionContext(handle, cleanup)
    try:
        yield context
    finally:
        context._handle = None
        _library.close_context(handle)
