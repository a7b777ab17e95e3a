"""The parts of XLA in jaxlib: options, HLO transforms and the CPU's compiler."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jax import version
from jax._src import (
    xla_bridge,
)
from jax._src.lib import _jax as jaxlib
from jax._src.lib import _xla, xla_client

_PRE_SCHEDULER = 0


def stablehlo_to_hlo(code: bytes) -> bytes:
    computation = jaxlib.mlir.mlir_module_to_xla_computation(
        code, use_tuple_args=False, return_tuple=False
    )
    return computation.as_serialized_hlo_module_proto()


def _may_have_early_transforms() -> bool:
    """Newer versions of JAX load their plugins before they register a user's transform."""
    return "jax._src.xla_transform" in sys.modules and version.__version_info__ < (0, 11)


def early_transforms() -> list[Mapping[str, Any]]:
    """Those that were registered before we were loaded. One for the CPU alone leaves no trace."""
    hooks = xla_bridge._backend_initialization_hooks if _may_have_early_transforms() else []
    return [
        inspect.getclosurevars(hook).nonlocals
        for hook in hooks
        if getattr(hook, "__module__", None) == "jax._src.xla_transform"
    ]


def register_first_cpu_transform(name: str, transform: Callable[[bytes], None]) -> bool:
    """Returns whether it is sure to run before all of the user's."""
    _xla.register_xla_transform(name, _PRE_SCHEDULER, transform)
    for early in early_transforms():
        key = early["name"], early["stage_int"]
        if "cpu" in early["platforms_list"] and _xla.clear_xla_transform(*key):
            _xla.register_xla_transform(*key, early["callback"])
    return not _may_have_early_transforms()


@functools.cache
def _private_cpu_client() -> Any:
    return jaxlib.get_tfrt_cpu_client(asynchronous=False, num_devices=1)


def read_options(options_proto: bytes) -> tuple[int, list[Any]]:
    """The number of partitions, and the user's `compiler_options`."""
    options = xla_client.CompileOptions.ParseFromString(options_proto)
    return options.num_partitions, options.env_option_overrides


def options_for_two_partitions() -> bytes:
    options = xla_client.CompileOptions()
    options.num_partitions = 2
    options.executable_build_options.use_spmd_partitioning = True
    options.executable_build_options.use_shardy_partitioner = True
    return options.SerializeAsString()


def compile_on_cpu(
    module: Any, options_proto: bytes, overrides: Sequence[Any] = (), **debug_options: Any
) -> None:
    options = xla_client.CompileOptions.ParseFromString(options_proto)
    options.env_option_overrides = list(overrides)
    # Nothing is loaded, so one device can stand for all.
    grid = np.zeros((options.num_replicas, options.num_partitions), np.int32)
    options.device_assignment = xla_client.DeviceAssignment.create(grid)
    for name, value in debug_options.items():
        setattr(options.executable_build_options.debug_options, name, value)
    client = _private_cpu_client()
    devices = xla_client.DeviceList(tuple(client.devices()) * grid.size)
    client.compile_and_load(module, devices, options)
