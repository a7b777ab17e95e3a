"""libjaxe.so, and the signatures of the functions in src/bindings."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

PATH = str(Path(__file__).with_name("libjaxe.so"))
_library = ctypes.CDLL(PATH)

FrontEnd = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)
ActivityVisitor = ctypes.CFUNCTYPE(
    None, c_void_p, c_char_p, c_char_p, c_char_p, c_int64, c_double, c_int64, c_int64
)


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"jaxe_private_{name}", _library))


def _raise_message(message: bytes | None, *_: Any) -> None:
    if message is not None:
        raise RuntimeError(message.decode(errors="replace"))


def _fallible(name: str, *parameters: Any) -> Any:
    """A function that returns null or a message, as one that raises RuntimeError."""
    function = _function(name, c_char_p, *parameters)
    function.errcheck = _raise_message
    return function


add_search_prefix = _function("add_search_prefix", None, c_char_p)
require_device = _fallible("require_device")
set_front_end = _function("set_front_end", None, FrontEnd)
reply = _function("reply", None, c_void_p, c_char_p, c_char_p, c_size_t)

start_recording = _function("start_recording", c_void_p)
stop_recording = _function("stop_recording", None, c_void_p, ActivityVisitor)
measure_peak_flops = _fallible("measure_peak_flops", c_void_p, POINTER(c_double))
measure_bandwidth = _fallible("measure_bandwidth", c_void_p, c_int64, POINTER(c_double))
