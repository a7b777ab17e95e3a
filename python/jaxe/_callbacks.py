"""Python's half of the handlers in src/plugin/bindings/callbacks.cc."""

import ctypes
import functools
import math
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxe import _dlpack, _library
from jaxe._jax import foreign


def _dtype(hlo_name: str) -> np.dtype[Any]:
    prefixes = {"s": "int", "u": "uint", "f": "float", "bf": "bfloat", "c": "complex"}
    if hlo_name == "pred":
        return np.dtype(bool)
    prefix = "bf" if hlo_name.startswith("bf") else hlo_name[0]
    # Importing JAX has taught NumPy the names of the narrow types, such as float8_e4m3fn.
    return np.dtype(prefixes[prefix] + hlo_name[len(prefix) :].replace("e", "_e", 1))


class _ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    memory: Any  # the ctypes type of all its bytes

    def view(self, address: int | None) -> np.ndarray[Any, Any]:
        return np.ndarray(self.shape, self.dtype, self.memory.from_address(address or 0))


def _parse_type(text: str) -> _ArrayType | None:
    """None for a token."""
    name, _, dims = text.removesuffix("]").partition("[")
    if name == "token":
        return None
    shape, dtype = tuple(int(dim) for dim in dims.split(",") if dim), _dtype(name)
    return _ArrayType(shape, dtype, ctypes.c_char * (math.prod(shape) * dtype.itemsize))


@functools.lru_cache(maxsize=1024)
def _parse_signature(signature: bytes) -> list[list[_ArrayType | None]]:
    return [[_parse_type(t) for t in side.split()] for side in signature.decode().split("->")]


def _trampoline(run: Callable[..., None]) -> Any:
    def report(callback: Any, signature: bytes, addresses: Any, call: int) -> None:
        message = None
        try:
            run(callback, *_parse_signature(signature), addresses, call)
        except BaseException:
            text = f"error calling callback: {traceback.format_exc()}"
            message = text.encode(errors="replace")
        _library.finish_call(call, message)

    return _library.Trampoline(report)


@_trampoline
def _with_arrays(
    callback: Any,
    operands: list[_ArrayType | None],
    results: list[_ArrayType | None],
    addresses: Any,
    call: int,
) -> None:
    arguments = []
    for index, operand in enumerate(operands):
        # A copy, because the callback may keep it.
        array = None if operand is None else operand.view(addresses[index]).copy()
        if array is not None:
            array.flags.writeable = False
        arguments.append(array)
    for index, (result, value) in enumerate(zip(results, callback(*arguments), strict=True)):
        if result is None:
            continue
        array = np.asarray(value)
        if array.shape != result.shape or array.dtype != result.dtype:
            raise TypeError(
                f"result {index} must be {result.dtype}{list(result.shape)}, "
                f"not {array.dtype}{list(array.shape)}"
            )
        layout = array.ctypes
        _library.store_result(call, index, layout.data, layout.strides)


class CallContext:
    """The first argument of a `buffer_callback`."""

    def __init__(self, call: int) -> None:
        device_id, queue = ctypes.c_int(), ctypes.c_void_p()
        _library.describe_call(call, device_id, queue)
        self._queue = queue.value
        self._device = _dlpack.device_of(device_id.value, on_host=self._queue is None)
        self.stage = foreign.EXECUTE_STAGE

    @property
    def stream(self) -> int:
        """The native queue, on a device whose memory the host cannot touch."""
        if self._queue is None:
            raise jax.errors.JaxRuntimeError(
                "XLA FFI GPU context is not available: the CPU device's buffers are host memory"
            )
        return self._queue


class Buffer:
    """The program's own memory for an operand or a result, valid during the callback only."""

    def __init__(
        self, array_type: _ArrayType, address: int, writeable: bool, context: CallContext
    ) -> None:
        self.shape, self.dtype = array_type.shape, array_type.dtype
        self.ndim = len(self.shape)
        self.writeable = writeable
        self._type, self._address, self._device = array_type, address, context._device

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if self._device[0] != _dlpack.CPU:
            raise TypeError("the buffer is in device memory, which the host cannot touch")
        view = self._type.view(self._address)
        view.flags.writeable = self.writeable
        return np.array(view, dtype=dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self._device):
            raise BufferError("a callback's buffer can only be exported where it is")
        flags = 0 if self.writeable else _dlpack.READ_ONLY
        return _dlpack.export(self, self._device, max_version, flags, self._address)


@_trampoline
def _with_buffers(
    callback: Any,
    operands: list[_ArrayType | None],
    results: list[_ArrayType | None],
    addresses: Any,
    call: int,
) -> None:
    context = CallContext(call)
    buffers = [
        array_type and Buffer(array_type, addresses[index], index >= len(operands), context)
        for index, array_type in enumerate(operands + results)
    ]
    callback(context, *buffers)


def register() -> None:
    _library.register_callbacks(_with_arrays, _with_buffers)
