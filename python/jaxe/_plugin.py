"""Registers the backend with JAX, if there is a device for it."""

import atexit
import ctypes
import importlib.metadata
import importlib.util
import logging
import os
import signal
import site
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxe import _dlpack, _ffi, _front_end, _keras, _library, _lowerings, _lstm, _partitioner, _sycl
from jaxe._jax import backend, cuda, pallas, rules
from jaxe._jax.patching import intercept

logger = logging.getLogger("jaxe")

_INTEL_PLUGIN = "jax_plugins.xla_oneapi"
# Below XLA:CPU's 0, so that a CPU device is the default only where JAX_PLATFORMS says so.
_CPU_PRIORITY = -1
# Above XLA:CPU, and below the plugins of other accelerators.
_GPU_PRIORITY = 200


def _runtime_prefixes() -> list[str]:
    """The environments that may hold the CPU runtime, the likeliest first."""
    prefixes = []
    for distribution in importlib.metadata.distributions(name="intel-opencl-rt"):
        for file in distribution.files or ():
            if file.name == "libintelocl.so":
                prefixes.append(str(Path(str(file.locate())).resolve().parents[1]))
    return list(dict.fromkeys([*prefixes, sys.prefix, site.getuserbase(), sys.base_prefix]))


@_library.Log
def _log(level: int, line: bytes) -> None:
    logger.log(level, "%s", line.decode(errors="replace"))


class _GateCloser:
    """Other exit handlers may still use JAX. Python drops their arguments after the last one."""

    def __del__(self) -> None:
        _library.close_gate()
        _library.close_sycl_package()


def add_search_prefixes() -> None:
    for prefix in _runtime_prefixes():
        _library.add_search_prefix(os.fsencode(prefix))


def has_intel_plugin() -> bool:
    return importlib.util.find_spec(_INTEL_PLUGIN) is not None


def _watch_for_interrupts() -> None:
    """A script with a handler of its own decides for itself what Ctrl-C stops."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _library.watch_for_interrupts()


def _set_handler(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    previous = stock(*args, **kwargs)
    _watch_for_interrupts()
    return previous


def _let_interrupts_stop_loops() -> None:
    _watch_for_interrupts()
    # asyncio.run, notebooks and others put Python's handler back, which drops ours.
    intercept(signal.signal, _set_handler)


def _in_forked_child() -> None:
    """JAX would wait for compiles, side effects and exit on threads that stayed in the parent."""
    backend.before_each_compile(_library.check_not_forked)
    backend.forget_effects()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(backend.live_clients()))


def _stand_in_for_cuda() -> None:
    """Newer versions of JAX call our platform "gpu", which libraries take to mean CUDA."""
    cuda.replace_lstm(_lstm.lstm)
    cuda.explain_missing_cudnn()
    _keras.install()


def initialize() -> None:
    if has_intel_plugin():
        logger.warning(
            "jaxe is off: Intel's plugin (%s) also provides the platform 'oneapi'. "
            "Uninstall it to use jaxe.",
            _INTEL_PLUGIN,
        )
        return
    add_search_prefixes()
    is_gpu = ctypes.c_bool()
    try:
        _library.require_device(is_gpu)
    except RuntimeError as error:
        logger.warning("jaxe is off: %s.", error)
        return
    _sycl.install(is_gpu=is_gpu.value)
    backend.register_plugin(_library.PATH, _GPU_PRIORITY if is_gpu else _CPU_PRIORITY)
    backend.allow_compilation_cache()
    _library.set_front_end(_front_end.convert)
    _library.set_log(_log)
    rules.fall_back_on_code_for_the_cpu()
    rules.install_lowering_rules()
    _lowerings.install()
    pallas.install()
    _stand_in_for_cuda()
    _partitioner.install()
    _ffi.install()
    _dlpack.install()
    _let_interrupts_stop_loops()
    os.register_at_fork(after_in_child=_in_forked_child)
    backend.before_distributed_shutdown(_library.leave_job)
    atexit.register(id, _GateCloser())
