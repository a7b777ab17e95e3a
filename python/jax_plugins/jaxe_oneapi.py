"""JAX imports this module, and calls `initialize`, when it first looks for backends."""

from jaxe._plugin import initialize

__all__ = ["initialize"]
