"""Imports jaxe right after JAX, in a process that mpiexec has started.

JAX loads plugins only after `jax.distributed.initialize()`, which must already know this launcher.
So jaxe_mpiexec.pth imports this as Python starts. Importing JAX itself that early would fix its
settings before the script has set them.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _AfterJax:
    _is_looking = False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != "jax" or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_import(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == name:
                importlib.import_module("jaxe")

        loader.exec_module = execute_and_import
        return spec


sys.meta_path.insert(0, _AfterJax())
