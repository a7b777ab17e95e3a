"""The costs that do not come from kernels: calls, first calls and compilation."""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks import speed

Platforms = tuple[str, str]  # ours, and the peer
Seconds = tuple[float, float]  # for each of those

TINY = np.ones(8, np.float32)
TINY_TYPE = jax.ShapeDtypeStruct(TINY.shape, TINY.dtype)
NEW_SHAPES = 5
EAGER_OPS: list[Callable[[Array], Array]] = [
    lambda x: x + x,
    jnp.exp,
    lambda x: x.sum(1),
    jnp.transpose,
    lambda x: x[1:, ::2],
    lambda x: jnp.inner(x, x),
]


def _steady_seconds(runs: list[Callable[[], Any]]) -> Seconds:
    ours, theirs = (speed.Compiled(run, 0) for run in runs)
    return speed.best_times(ours, theirs, 0)


def tiny_call(platforms: Platforms) -> Seconds:
    """Calling a jitted function of eight numbers, and waiting for it."""

    def on(platform: str) -> Callable[[], Any]:
        x = jax.device_put(TINY, jax.devices(platform)[0])
        fn = jax.jit(lambda x: x * 2 + 1)
        return lambda: fn(x).block_until_ready()

    return _steady_seconds([on(platform) for platform in platforms])


def _register_no_op(platforms: Platforms) -> None:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "no_op.so")
        compiler = [os.environ.get("CXX", "c++"), "-std=c++17", "-O2", "-shared", "-fPIC", "-w"]
        source = Path(__file__).with_name("no_op.cc")
        subprocess.run([*compiler, "-I", jax.ffi.include_dir(), source, "-o", library], check=True)
        handler = jax.ffi.pycapsule(ctypes.CDLL(str(library)).no_op)
    for platform in platforms:
        name = platform if platform == "cpu" else platform.upper()  # as GPU plugins register
        jax.ffi.register_ffi_target("no_op", handler, platform=name)


def _call_in_loop(platforms: Platforms, call: Callable[[Array], Any], trips: int) -> Seconds:
    def loop(x: Array) -> Any:
        return lax.fori_loop(0, trips, lambda _, x: call(x), x)

    ours, theirs = _steady_seconds([speed.compile_on(p, loop, (TINY,)).run for p in platforms])
    return ours / trips, theirs / trips


def ffi_call(platforms: Platforms) -> Seconds:
    """One call, in a counted loop, of a handler that does nothing."""
    _register_no_op(platforms)
    return _call_in_loop(
        platforms, jax.ffi.ffi_call("no_op", TINY_TYPE, input_output_aliases={0: 0}), 10_000
    )


def python_callback(platforms: Platforms) -> Seconds:
    """One call, in a counted loop, of a Python function that returns its argument."""
    return _call_in_loop(platforms, lambda x: jax.pure_callback(lambda x: x, TINY_TYPE, x), 100)


def first_eager_call(platforms: Platforms) -> Seconds:
    """The geometric mean over several ops of the median over several new shapes."""

    def once(platform: str, op: Callable[[Array], Array], size: int) -> float:
        device = jax.devices(platform)[0]
        x = jax.device_put(np.ones((size, size + 7), np.float32), device)
        time.sleep(speed.SETTLE_SECONDS)
        with jax.default_device(device):
            start = time.perf_counter()
            op(x).block_until_ready()
            return time.perf_counter() - start

    medians = [
        np.median([[once(p, op, 100 + 13 * i) for p in platforms] for i in range(NEW_SHAPES)], 0)
        for op in EAGER_OPS
    ]
    ours, theirs = map(statistics.geometric_mean, zip(*medians, strict=True))
    return ours, theirs


def _compile_layers(platform: str, count: int, width: int) -> float:
    def loss(layers: list[Array], x: Array) -> Array:
        for query, key, value, dense in layers:
            h = jax.nn.standardize(x)
            x = x + jax.nn.softmax((h @ query) @ (h @ key).T) @ (h @ value)
            x = x + jax.nn.gelu(jax.nn.standardize(x) @ dense)
        return jnp.mean(x**2)

    layers = [[np.eye(width, dtype=np.float32)] * 4] * count
    x = np.ones((width // 2, width), np.float32)
    return speed.compile_on(platform, jax.grad(loss), (layers, x)).compile_seconds


def ten_times_the_layers(platforms: Platforms) -> tuple[float, float]:
    """Our own time to compile the gradient of 60 transformer layers, and of 6."""
    # The widths differ so that neither program finds the other's kernels in the cache.
    return _compile_layers(platforms[0], 60, 192), _compile_layers(platforms[0], 6, 128)
