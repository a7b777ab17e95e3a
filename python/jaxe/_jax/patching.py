"""Changes functions of JAX, and of libraries on it, in place."""

import copy
import functools
import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


def copy_function(function: Any, **new_globals: Any) -> Any:
    scope = {**function.__globals__, **new_globals} if new_globals else function.__globals__
    twin = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def intercept(function: Any, replacement: Callable[..., Any]) -> None:
    """Makes `function(...)` call `replacement(the old function, ...)`.

    The function object itself changes: JAX loads plugins late, when other modules already hold it.
    """

    def forward(*args: Any, _jaxe_replacement: Any, **kwargs: Any) -> Any:
        return _jaxe_replacement(*args, **kwargs)

    stock = function.__wrapped__ = copy_function(function)
    function.__code__ = forward.__code__
    function.__kwdefaults__ = {"_jaxe_replacement": functools.partial(replacement, stock)}


def intercept_object(instance: Any, replacement: Callable[..., Any]) -> None:
    """The same for a callable object, such as a `custom_vjp`."""
    kind, stock = type(instance), instance.__call__

    def call(_: Any, *args: Any, **kwargs: Any) -> Any:
        return replacement(stock, *args, **kwargs)

    instance.__class__ = type(kind.__name__, (kind,), {"__call__": call, "__slots__": ()})


class _ImportWatcher:
    def __init__(self, name: str, action: Callable[[types.ModuleType], None]) -> None:
        self._name, self._action = name, action

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == self._name else None
        if spec is None or spec.loader is None:
            return None
        loader: Any = copy.copy(spec.loader)  # that of an archive serves other modules too
        execute = loader.exec_module

        def execute_and_act(module: types.ModuleType) -> None:
            execute(module)
            self._action(module)

        loader.exec_module, spec.loader = execute_and_act, loader
        return spec


def when_imported(name: str, action: Callable[[types.ModuleType], None]) -> None:
    """Calls `action(module)` now if the module is loaded, and otherwise when it has been."""
    if module := sys.modules.get(name):
        action(module)
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, action))
