"""Passes the targets and types that users give to `jax.ffi` on to the library."""

import contextlib
import ctypes
import operator
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax

from jaxe import _callbacks, _library
from jaxe._jax import foreign

_STAGES = ("instantiate", "prepare", "initialize", "execute")
_TYPED_API = 1


def _register_target(name: str, handler: Any, platform: str, api_version: int = 0, *_: Any) -> None:
    if api_version != _TYPED_API:
        raise NotImplementedError(
            f"jaxe runs only handlers of the typed FFI, and {name} has api_version={api_version}"
        )
    stages = handler if isinstance(handler, Mapping) else {"execute": handler}
    addresses = [_library.address_in(stages[s]) if s in stages else None for s in _STAGES]
    bundle = (ctypes.c_void_p * len(_STAGES))(*addresses)
    _library.register_target(name.encode(), platform.encode(), bundle)


def _register_type(name: str, registration: Any) -> None:
    if not isinstance(registration, Mapping) or "type_id" not in registration:
        raise TypeError(f"the FFI type {name} needs a dict with 'type_id' and perhaps 'type_info'")
    info = _library.address_in(registration["type_info"]) if "type_info" in registration else None
    _library.register_type(name.encode(), _library.address_in(registration["type_id"]), info)


# What is wrong with a registration for "cpu" is XLA:CPU's to report.
def _borrow_target(name: str, handler: Any, api_version: int) -> None:
    with contextlib.suppress(RuntimeError, TypeError):
        _register_target(name, handler, "cpu", api_version)


def _borrow_type(name: str, registration: Any) -> None:
    with contextlib.suppress(RuntimeError, TypeError):
        _register_type(name, registration)


@_library.Preparer
def _prepare_target(name: bytes, outcome: int) -> None:
    target, message = name.decode(errors="replace"), None
    try:
        foreign.prepare_target(target)
    except Exception as error:
        message = f"cannot set up the FFI target {target}: {error!r}".encode(errors="replace")
    _library.finish_preparing(outcome, message)


def install() -> None:
    with contextlib.suppress(OSError):
        header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
        if version := re.search(r"#define XLA_FFI_API_MINOR (\d+)", header):
            _library.accept_ffi_version(int(version[1]))
    _callbacks.register()
    _library.set_preparer(_prepare_target)
    foreign.watch_cpu_registrations(_borrow_target, _borrow_type)
    foreign.take_ffi_registrations(_register_target, _register_type)


def ffi_handlers() -> dict[str, Any]:
    """The capsules of the handlers that Python callbacks run through, by target name."""
    _callbacks.register()

    def capsule(name: str, stage: str) -> Any:
        return _library.capsule_of(_library.find_handler(name.encode(), stage == "instantiate"))

    handlers: dict[str, Any] = {
        name: {stage: capsule(name, stage) for stage in ("instantiate", "execute")}
        for name in ("xla_ffi_python_gpu_callback", "xla_ffi_partitioned_python_gpu_callback")
    }
    buffer_callback = "xla_buffer_python_gpu_callback"
    for name in (buffer_callback, f"{buffer_callback}_cmd_buffer", "dce_sink"):
        handlers[name] = capsule(name, "execute")
    return handlers


def ffi_types() -> dict[str, dict[str, Any]]:
    """The types of those handlers' state, in the form that `jax.ffi.register_ffi_type` takes."""
    _callbacks.register()
    return {
        "GpuTransposePlanCache": {
            part: _library.capsule_of(_library.plan_cache_type(part == "type_info"))
            for part in ("type_id", "type_info")
        }
    }


def get_device_ordinal(pointer: int) -> int:
    """The id of the device in whose memory `pointer` is, at the start of an array or inside it."""
    pointer = operator.index(pointer)
    ordinal = _library.device_holding(pointer) if 0 <= pointer < 2**64 else -1
    if ordinal < 0:
        raise ValueError(f"{pointer:#x} is not in the memory of a oneAPI device")
    return ordinal


def include_dir() -> str:
    """The folder to compile with `-I`, for `jaxe/execution_context.h` and `jaxe/native_queue.h`."""
    installed = Path(__file__).with_name("include")
    return str(installed if installed.is_dir() else Path(__file__).parents[2] / "include")
