"""JAX on Intel oneAPI devices. JAX finds the backend by itself, without an import of this."""

from jaxe._profile import KernelProfile, profile

__all__ = ["KernelProfile", "profile"]
