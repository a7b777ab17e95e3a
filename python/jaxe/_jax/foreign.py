"""Where JAX meets other code: FFI registrations and DLPack."""

import functools
import importlib
import logging
from collections.abc import Callable
from typing import Any

from jax._src import (
    array,
    buffer_callback,
    dlpack,
)
from jax._src.lib import cpu_sparse, lapack, xla_client

from jaxe._jax import PLATFORM
from jaxe._jax.patching import copy_function, intercept

EXECUTE_STAGE = buffer_callback.ExecutionStage.EXECUTE

logger = logging.getLogger("jaxe")


def take_ffi_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Receives what is registered for our platform, beginning with what has been waiting."""
    for platform in (PLATFORM, PLATFORM.upper()):
        waiting = [
            functools.partial(on_type, *entry)
            for entry in xla_client._custom_type_id.pop(platform, [])
        ] + [
            functools.partial(on_target, name, handler, platform, *rest)
            for name, handler, *rest in xla_client._custom_callback.pop(platform, [])
        ]
        xla_client.register_custom_type_handler(platform, on_type)
        xla_client.register_custom_call_handler(platform, on_target)
        for register in waiting:
            try:
                register()
            except (RuntimeError, TypeError) as error:  # its caller is long gone
                logger.warning("jaxe: an FFI registration failed: %s", error)


def watch_cpu_registrations(on_target: Callable[..., None], on_type: Callable[..., None]) -> None:
    """Is told of what is registered for XLA:CPU, which still gets it all."""
    host = xla_client.xla_platform_names["cpu"]

    def target(
        stock: Any,
        name: str,
        fn: Any,
        platform: str = "cpu",
        api_version: int = 0,
        *a: Any,
        **k: Any,
    ) -> None:
        stock(name, fn, platform, api_version, *a, **k)
        if platform in ("cpu", host):
            on_target(name, fn, api_version)

    def custom_type(stock: Any, type_name: str, type_id: Any, platform: str = "cpu") -> None:
        stock(type_name, type_id, platform)
        if platform in ("cpu", host):
            on_type(type_name, type_id)

    intercept(xla_client.register_custom_call_target, target)
    intercept(xla_client.register_custom_type, custom_type)
    for name, registration in xla_client._custom_type_id.get(host, []):
        on_type(name, registration)
    for name, handler, api_version, _ in xla_client._custom_callback.get(host, []):
        on_target(name, handler, api_version)


@functools.cache
def _set_up_by_target() -> dict[str, Callable[[], object]]:
    """These import large modules, such as scipy.linalg, which would slow every start."""
    set_ups: dict[Any, Callable[[], object]] = {
        lapack: lapack._lapack.initialize,  # without it, the handlers call null pointers
        cpu_sparse: functools.partial(importlib.import_module, "jax.experimental.sparse"),
    }
    return {
        name: set_up
        for library, set_up in set_ups.items()
        for name, *_ in library.registrations()["cpu"]
    }


def prepare_target(name: str) -> None:
    """Does for one of jaxlib's FFI targets what JAX does only on the way to lowering a call."""
    if set_up := _set_up_by_target().get(name):
        set_up()


def intercept_dlpack(
    device: Callable[..., Any], export: Callable[..., Any], from_dlpack: Callable[..., Any]
) -> None:
    intercept(array.ArrayImpl.__dlpack_device__, device)
    intercept(array.ArrayImpl.__dlpack__, export)
    intercept(dlpack.from_dlpack, from_dlpack)


def from_dlpack_on_our_platform(stock: Callable[..., Any], device_type: int) -> Callable[..., Any]:
    return copy_function(stock, _DL_DEVICE_TO_PLATFORM={device_type: PLATFORM})
