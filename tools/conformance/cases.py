"""Runs one harness on the default backend. Runs in the worker."""

import functools
import hashlib
import importlib
import zlib
from pathlib import Path
from pickle import dumps, loads
from typing import Any

import jax
import numpy as np

from tools.compare import difference, to_host
from tools.conformance import criteria
from tools.outcome import PASSED, Outcome, Status


def list_harnesses() -> dict[str, str]:
    """The group of each harness."""
    return {name: harness.group_name for name, harness in _harnesses().items()}


def record_reference(folder: Path, name: str) -> Outcome:
    """Saves a harness's arguments and results, for `check`."""
    harness = _harnesses()[name]
    if not harness.filter("cpu"):
        return Outcome(Status.SKIPPED, "JAX does not implement it")
    args = harness.dyn_args_maker(np.random.RandomState(zlib.crc32(name.encode())))
    folder.mkdir(parents=True, exist_ok=True)
    _path(folder, name).write_bytes(dumps((args, _run(harness, args))))
    return PASSED


def check(folder: Path, name: str) -> Outcome:
    harness = _harnesses()[name]
    args, want = loads(_path(folder, name).read_bytes())
    got = _run(harness, args)
    report = difference(*criteria.comparable(harness, args, got, want))
    return Outcome(Status.FAILED, f"{harness.group_name}: {report}") if report else PASSED


@functools.cache
def _harnesses() -> dict[str, Any]:
    np.random.seed(0)  # the module draws some arguments as it loads
    module = importlib.import_module("jax._src.internal_test_util.test_harnesses")
    return {harness.fullname: harness for harness in module.all_harnesses}


def _path(folder: Path, name: str) -> Path:
    return folder / f"{hashlib.sha256(name.encode()).hexdigest()[:24]}.pickle"


def _run(harness: Any, args: list[Any]) -> Any:
    return to_host(jax.jit(harness.dyn_fun)(*args))
