"""The backend's place in JAX: its registration, devices, compiles and jobs."""

import types
from collections.abc import Callable
from typing import Any

from jax._src import (
    clusters,
    compilation_cache,
    compiler,
    config,
    dispatch,
    distributed,
    xla_bridge,
)
from jax._src.interpreters import mlir
from jax._src.lib import _jax as jaxlib

from jaxe._jax import PLATFORM
from jaxe._jax.patching import intercept
from jaxe._jax.xla import early_transforms


def _client_options() -> dict[str, Any]:
    """Older versions pass `jax.distributed.initialize`'s `local_device_ids` to CUDA's alone."""
    chosen = xla_bridge.CUDA_VISIBLE_DEVICES.value
    if distributed.global_state.num_processes == 1 or chosen == "all":
        return {}
    return {"visible_devices": [int(number) for number in chosen.split(",")]}


def register_plugin(library_path: str, priority: int) -> None:
    xla_bridge._nonexperimental_plugins.add(PLATFORM)
    xla_bridge.register_plugin(
        PLATFORM, priority=priority, library_path=library_path, options=_client_options
    )
    if PLATFORM not in mlir._platforms_with_donation:
        mlir._platforms_with_donation.append(PLATFORM)
    for early in early_transforms():
        if early["platforms_list"] == ["cpu", "tpu"]:  # what "all platforms" was without plugins
            early["platforms_list"].append(PLATFORM)


def add_cluster(methods: type) -> None:
    """`jax.distributed.initialize` will ask this one first, with the methods of a `ClusterEnv`."""
    type(methods.__name__, (methods, clusters.ClusterEnv), {})
    known = clusters.ClusterEnv._cluster_types
    known.insert(0, known.pop())


def before_distributed_shutdown(action: Callable[[], None]) -> None:
    def shutdown(stock: Callable[..., None], state: Any) -> None:
        if state.client is not None:
            action()
        stock(state)

    intercept(distributed.State.shutdown, shutdown)


def forget_effects() -> None:
    """Otherwise JAX waits at exit for programs with side effects, and reports their failure."""
    dispatch.runtime_tokens.clear()


def before_each_compile(action: Callable[[], None]) -> None:
    def compile_or_load(stock: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
        if backend._raw_platform == PLATFORM:
            action()
        return stock(backend, *args, **kwargs)

    intercept(compiler.compile_or_get_cached, compile_or_load)


def allow_compilation_cache() -> None:
    """JAX uses its persistent cache only on platforms that it lists, and ours is not listed."""
    is_cache_used = compilation_cache.is_cache_used
    listed: Any = types.SimpleNamespace(platform="gpu")
    compilation_cache.is_cache_used = lambda backend: is_cache_used(
        listed if backend.platform == PLATFORM else backend
    )


def live_clients() -> list[Any]:
    return list(xla_bridge._backends.values())


def is_ours(device: Any) -> bool:
    """Newer versions of JAX give our devices' `platform` as "gpu"."""
    return device.client._raw_platform == PLATFORM


def default_device() -> Any:
    chosen = config.default_device.value
    return (
        chosen if isinstance(chosen, jaxlib.Device) else xla_bridge.local_devices(None, chosen)[0]
    )
