"""libjaxe.so, and the signatures of the functions in src/plugin/bindings."""

import ctypes
from collections.abc import Callable
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_void_p,
    py_object,
)
from pathlib import Path
from typing import Any

PATH = str(Path(__file__).with_name("libjaxe.so"))
_library = ctypes.CDLL(PATH)

# Used as a decorator, it makes a Python function callable from C.
_CallbackType = Callable[[Callable[..., None]], Any]

ActivityVisitor = CFUNCTYPE(
    None, c_void_p, c_char_p, c_char_p, c_char_p, c_int64, c_double, c_int64, c_int64, c_double
)

Report = CFUNCTYPE(None, c_char_p, c_bool, c_char_p)
FrontEnd: _CallbackType = CFUNCTYPE(None, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p)
Log: _CallbackType = CFUNCTYPE(None, c_int, c_char_p)
Preparer: _CallbackType = CFUNCTYPE(None, c_char_p, c_void_p)
Trampoline = CFUNCTYPE(None, py_object, c_char_p, POINTER(c_void_p), c_void_p)
Finish: _CallbackType = CFUNCTYPE(None, c_int64)


def _function(name: str, result: Any, *parameters: Any, holds_lock: bool = False) -> Any:
    """With `holds_lock` the function keeps Python's lock: for those that use it, or are quick."""
    prototype = ctypes.PYFUNCTYPE if holds_lock else CFUNCTYPE
    return prototype(result, *parameters)((f"jaxe_private_{name}", _library))


def _raise_message(message: bytes | None, *_: Any) -> None:
    if message is not None:
        raise RuntimeError(message.decode(errors="replace"))


def _fallible(name: str, *parameters: Any, holds_lock: bool = False) -> Any:
    """A function that returns null or a message, as one that raises RuntimeError."""
    function = _function(name, c_char_p, *parameters, holds_lock=holds_lock)
    function.errcheck = _raise_message
    return function


add_search_prefix = _function("add_search_prefix", None, c_char_p)
require_device = _fallible("require_device", POINTER(c_bool))
survey = _fallible("survey", Report)
watch_for_interrupts = _function("watch_for_interrupts", None)
check_not_forked = _fallible("check_not_forked")
set_log = _function("set_log", None, Log)
set_front_end = _function("set_front_end", None, FrontEnd)
reply = _function("reply", None, c_void_p, c_char_p, c_char_p, c_size_t, holds_lock=True)
close_gate = _function("close_gate", None)
set_sycl_package = _function("set_sycl_package", None, c_char_p, c_char_p)
close_sycl_package = _function("close_sycl_package", None)

broadcast = _fallible("broadcast", c_char_p, POINTER(c_char_p))
leave_job = _fallible("leave_job")

open_feed = _function("open_feed", c_int64, c_int64, c_int64, c_double, holds_lock=True)
close_feed = _function("close_feed", None, c_int64)
move_item = _fallible("move_item", c_int64, c_int, c_bool, c_void_p, c_double, POINTER(c_bool))

start_recording = _function("start_recording", c_void_p)
stop_recording = _function("stop_recording", None, c_void_p, ActivityVisitor)
measure_peak_flops = _fallible("measure_peak_flops", c_void_p, POINTER(c_double))
measure_bandwidth = _fallible("measure_bandwidth", c_void_p, c_int64, POINTER(c_double))
tuning_results = _fallible("tuning_results", POINTER(c_char_p))

accept_ffi_version = _function("accept_ffi_version", None, c_int)
register_target = _fallible("register_target", c_char_p, c_char_p, POINTER(c_void_p))
set_preparer = _function("set_preparer", None, Preparer)
finish_preparing = _function("finish_preparing", None, c_void_p, c_char_p, holds_lock=True)
find_handler = _function("find_handler", c_void_p, c_char_p, c_bool)
register_type = _fallible("register_type", c_char_p, c_void_p, c_void_p)
find_type = _function("find_type", c_int64, c_char_p)

open_context = _function("open_context", c_void_p, Finish, c_int64)
close_context = _function("close_context", None, c_void_p)
insert = _fallible("insert", c_void_p, c_int64, c_void_p)
lookup = _fallible("lookup", c_void_p, c_int64, POINTER(c_void_p))

register_callbacks = _fallible("register_callbacks", Trampoline, Trampoline)
plan_cache_type = _function("plan_cache_type", c_void_p, c_bool)
store_result = _fallible("store_result", c_void_p, c_int, c_void_p, c_void_p, holds_lock=True)
finish_call = _function("finish_call", None, c_void_p, c_char_p, holds_lock=True)
describe_call = _fallible("describe_call", c_void_p, POINTER(c_int), POINTER(c_void_p))

device_holding = _function("device_holding", c_int, c_void_p)
exposed_is_on_host = _function("exposed_is_on_host", c_bool, holds_lock=True)
export = _function("export", py_object, c_void_p, c_bool, c_bool, ctypes.c_uint64, holds_lock=True)


def _python_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_void_p, c_void_p)
_capsule_name = _python_function("PyCapsule_GetName", c_void_p, py_object)
_capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_void_p)


def capsule_of(address: int) -> Any:
    return _new_capsule(address, None, None)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def address_in(capsule: object) -> int:
    if not is_capsule(capsule):
        raise TypeError(f"expected a PyCapsule, got {type(capsule).__name__}")
    return _capsule_pointer(capsule, _capsule_name(capsule))
