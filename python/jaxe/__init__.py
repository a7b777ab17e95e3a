"""JAX on Intel oneAPI devices.

JAX finds the backend by itself. Import this package to extend or to profile programs.
"""

from jaxe import _launcher
from jaxe._context import ExecutionContext, execution_context
from jaxe._feeds import Infeed, Outfeed
from jaxe._ffi import ffi_handlers, ffi_types, get_device_ordinal, include_dir
from jaxe._profile import KernelProfile, profile

__all__ = [
    "ExecutionContext",
    "Infeed",
    "KernelProfile",
    "Outfeed",
    "execution_context",
    "ffi_handlers",
    "ffi_types",
    "get_device_ordinal",
    "include_dir",
    "profile",
]

_launcher.install()
