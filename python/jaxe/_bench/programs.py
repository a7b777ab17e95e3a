"""Turns a JAX function and its inputs into a run that checks it, or that times and checks it."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxe._bench import values
from jaxe._bench.device import memory_to_use
from jaxe._bench.row import Result, Run
from jaxe._bench.values import Input

# Level Zero replays launches that come again, so later runs take another path than the first.
_RUNS_OF_A_CHECK = 3
_MIN_SAMPLES = 3
# Calls are queued for about this long before each wait, so that the wait counts for little.
_BATCH_SECONDS = 0.01
_MAX_BATCH = 32


def clocked(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = jax.block_until_ready(action())
    return time.perf_counter() - start, result


def median_time(sample: Callable[[], tuple[float, Any]], seconds: float) -> tuple[float, Any]:
    """Of samples that fill `seconds`, with the last one's result. A slow one is taken once."""
    start = time.perf_counter()
    times: list[float] = []
    while True:
        taken, result = sample()
        times.append(taken)
        is_enough = len(times) >= _MIN_SAMPLES or taken > 2 * seconds
        if is_enough and time.perf_counter() - start >= seconds:
            return statistics.median(times), result
        del result


def _time_calls(call: Callable[[], Any], seconds: float, most_queued: int) -> tuple[float, Any]:
    """The time of one call, with the last one's result."""
    one_call, result = clocked(call)
    if one_call > 2 * seconds:
        return one_call, result
    del result
    count = max(min(int(_BATCH_SECONDS / one_call), most_queued), 1)

    def batch() -> Any:
        for _ in range(count - 1):
            call()
        return call()

    taken, result = median_time(lambda: clocked(batch), seconds)
    return taken / count, result


def _compile(function: Callable[..., Any], arguments: list[Any]) -> tuple[float, Any]:
    lowered = jax.jit(function).lower(*arguments)
    return clocked(lowered.compile)


def _to_host(tree: Any) -> Any:
    return jax.tree.map(np.array, tree)


def checked(
    function: Callable[..., Any],
    *inputs: Input,
    tolerance: float | None = None,
    reference: Callable[..., Any] | None = None,
    x64: bool = False,
) -> Run:
    """The first run must agree with the reference, and the later ones with it bit for bit."""

    def run(device: Any, _: float) -> Result:
        with jax.enable_x64(x64):
            on_host = values.make_all(inputs)
            arguments = jax.device_put(on_host, device)
            compile_seconds, compiled = _compile(function, arguments)
            first, *later = (_to_host(compiled(*arguments)) for _ in range(_RUNS_OF_A_CHECK))
            want = (reference or values.on_xla_cpu(function))(*on_host)
        result = values.compare(first, want, tolerance)
        for again in later:
            if result.status == "ok" and (change := values.compare(again, first, 0).detail):
                result = Result("wrong", f"a later run gave other values than the first: {change}")
        return dataclasses.replace(result, compile_seconds=compile_seconds)

    return run


def timed(
    function: Callable[..., Any],
    *inputs: Input,
    tolerance: float | None = None,
    reference: Callable[..., Any] | None = None,
    x64: bool = False,
    samples: int = 0,
) -> Run:
    """The values of the last call are checked.

    A host would take too long over all that a GPU computes. With `samples`, the reference gets
    only that many entries of the first input, each of which gives that entry of the results.
    """

    def run(device: Any, seconds: float) -> Result:
        with jax.enable_x64(x64):
            on_host = values.make_all(inputs)
            arguments = jax.block_until_ready(jax.device_put(on_host, device))
            compile_seconds, compiled = _compile(function, arguments)
            size = sum(x.nbytes for x in jax.tree.leaves(clocked(lambda: compiled(*arguments))[1]))
            most_queued = min(memory_to_use(device) // size, _MAX_BATCH)
            taken, last = _time_calls(lambda: compiled(*arguments), seconds, most_queued)
            got = jax.tree.map(np.asarray, last)
            if samples:
                chosen = np.linspace(0, len(on_host[0]) - 1, samples).astype(int)
                got, on_host[0] = jax.tree.map(lambda x: x[chosen], (got, on_host[0]))
            want = (reference or values.on_xla_cpu(function))(*on_host)
        result = values.compare(got, want, tolerance)
        return dataclasses.replace(result, seconds=taken, compile_seconds=compile_seconds)

    return run
