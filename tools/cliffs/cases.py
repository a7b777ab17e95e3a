"""Runs a program's source on the default backend, XLA:CPU and in float64. Runs in the worker."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxe._worker import describe_exception
from tools.campaign import REFERENCE_PLATFORM
from tools.cliffs import accuracy, timing
from tools.cliffs.verdict import judge
from tools.outcome import Outcome, Status

MAX_DRAWS = 12

Arrays = Sequence[np.ndarray]


class Executable:
    """A function compiled for one platform, with arguments there."""

    def __init__(self, function: Callable[..., Any], inputs: Arrays, platform: str) -> None:
        self._device = jax.devices(platform)[0]
        self._args = jax.block_until_ready(jax.device_put(inputs, self._device))
        lowered = jax.jit(function).lower(*self._args)
        start = time.perf_counter()
        self._compiled = lowered.compile()
        self.compile_s = time.perf_counter() - start

    def results(self, inputs: Arrays | None = None) -> Arrays:
        args = self._args if inputs is None else jax.device_put(inputs, self._device)
        return [np.asarray(x) for x in self._compiled(*args)]

    def best_call(self, seconds: float) -> float:
        return timing.best_call(lambda: jax.block_until_ready(self._compiled(*self._args)), seconds)


@functools.cache
def _start_compilers() -> None:
    for platform in (jax.default_backend(), REFERENCE_PLATFORM):
        Executable(lambda x: [jnp.tanh(x).sum(0)], [np.ones((9, 9), "float32")], platform).results()


def _load(source: str) -> tuple[dict[str, Any], Callable[[Arrays], Arrays]]:
    """The script's names, and its program in float64."""
    script: dict[str, Any] = {"__name__": "generated"}
    exec(source, script)
    in_float64 = jax.jit(script["program"])

    def exact(inputs: Arrays) -> Arrays:
        with jax.enable_x64(), jax.default_device(jax.devices(REFERENCE_PLATFORM)[0]):
            return [np.asarray(x) for x in in_float64(*map(script["widen"], inputs))]

    return script, exact


def run_references(source: str) -> Outcome:
    """Tells whose fault a hang or a crash is."""
    script, exact = _load(source)
    Executable(script["program"], script["inputs"](), REFERENCE_PLATFORM).results()
    exact(script["inputs"]())
    return Outcome(Status.PASSED)


def check(source: str) -> Outcome:
    _start_compilers()
    script, exact = _load(source)
    program, inputs = script["program"], script["inputs"]()
    try:
        theirs = Executable(program, inputs, REFERENCE_PLATFORM)
        references = theirs.results(), exact(inputs)
    except (jax.errors.JaxRuntimeError, TypeError, ValueError, IndexError) as error:
        return Outcome(Status.SKIPPED, f"XLA:CPU fails: {describe_exception(error)}")
    ours = Executable(program, inputs, jax.default_backend())

    def draws() -> Iterator[list[accuracy.Results]]:
        yield list(map(accuracy.Results, ours.results(), *references))
        for data in map(script["inputs"], range(1, MAX_DRAWS)):
            yield list(map(accuracy.Results, ours.results(data), theirs.results(data), exact(data)))

    fault = accuracy.fault(draws())
    runs = timing.race(ours.best_call, theirs.best_call)
    return judge(fault, timing.Times(*runs, ours.compile_s, theirs.compile_s))
