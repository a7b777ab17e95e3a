"""JAX on Intel oneAPI devices.

JAX finds the backend by itself. Import this package to extend or to profile programs.
"""

from jaxe._context import ExecutionContext, execution_context
from jaxe._ffi import ffi_handlers, ffi_types, get_device_ordinal, include_dir
from jaxe._profile import KernelProfile, profile

__all__ = [
    "ExecutionContext",
    "KernelProfile",
    "execution_context",
    "ffi_handlers",
    "ffi_types",
    "get_device_ordinal",
    "include_dir",
    "profile",
]
