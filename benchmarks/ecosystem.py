"""Runs the examples of other libraries on jaxe and on XLA:CPU: results, compile time and run time.

Exits 1 when an example fails or the results differ.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.speed import worst_error

TOLERANCES = {
    "flax_training": 1e-4,
    "keras_recurrent": 1e-4,
    "diffrax_stiff_ode": 1e-6,
    "numpyro_nuts": 1e-6,
    "mjx_rollout": 1e-4,
}
REPEATS = 3


class Measured(NamedTuple):
    result: Any
    compile_seconds: float
    run_seconds: float


def measure_here(name: str) -> Measured:
    """Compile time is what the first run takes beyond the best later one, tracing included."""
    example = importlib.import_module(f"examples.ecosystem.{name}")
    jax.devices()
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        result = jax.tree.map(np.asarray, example.run())
        seconds.append(time.perf_counter() - start)
    return Measured(result, seconds[0] - min(seconds[1:]), min(seconds[1:]))


def measure(name: str, platforms: str) -> Measured:
    os.environ.update(JAX_PLATFORMS=platforms, JAXE_CACHE_DIR="")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        return new_process.submit(measure_here, name).result()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(TOLERANCES)}")
    names = parser.parse_args().names or list(TOLERANCES)
    if unknown := set(names) - set(TOLERANCES):
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(TOLERANCES)}")
    print(f"{'example':20} {'compile s':>10} {'XLA:CPU':>8} {'run ms':>10} {'XLA:CPU':>8}    error")
    all_agree = True
    for name in names:
        ours, theirs = measure(name, "oneapi,cpu"), measure(name, "cpu")
        error = worst_error(ours.result, theirs.result)
        agrees = error <= TOLERANCES[name]
        all_agree &= agrees
        print(
            f"{name:20} {ours.compile_seconds:10.1f} {theirs.compile_seconds:8.1f}",
            f"{ours.run_seconds * 1e3:10.1f} {theirs.run_seconds * 1e3:8.1f}",
            f"{error:8.1e}{'' if agrees else ' WRONG'}",
            flush=True,
        )
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
