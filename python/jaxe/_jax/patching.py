"""Changes functions of JAX in place."""

import functools
import types
from collections.abc import Callable
from typing import Any


def copy_function(function: Any, **new_globals: Any) -> Any:
    scope = {**function.__globals__, **new_globals} if new_globals else function.__globals__
    copy = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def intercept(function: Any, replacement: Callable[..., Any]) -> None:
    """Makes `function(...)` call `replacement(the old function, ...)`.

    The function object itself changes: JAX loads plugins late, when other modules already hold it.
    """

    def forward(*args: Any, _jaxe_replacement: Any, **kwargs: Any) -> Any:
        return _jaxe_replacement(*args, **kwargs)

    stock = function.__wrapped__ = copy_function(function)
    function.__code__ = forward.__code__
    function.__kwdefaults__ = {"_jaxe_replacement": functools.partial(replacement, stock)}
