"""Measures jaxe beside a peer: speed, compile time, latency and memory.

Exits 1 when a result is wrong or a program fails.
"""

import argparse
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax

from benchmarks import chart, extra_workloads, latency, science_workloads, speed, workloads
from benchmarks.results import LATENCIES, Pair, Program, Results, markdown

ROOT = Path(__file__).resolve().parents[1]
WORKLOADS = workloads.WORKLOADS | science_workloads.WORKLOADS
PROGRAMS = WORKLOADS | extra_workloads.WORKLOADS
FIGURES = re.compile(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)")


class Built(NamedTuple):
    compiled: speed.Compiled
    peak_bytes: int


def build(platform: str, workload: workloads.Workload) -> Built:
    """Times compilation as speed.py does, and also asks the executable about its memory."""
    arguments = jax.block_until_ready(jax.device_put(workload.args, jax.devices(platform)[0]))
    lowered = jax.jit(workload.fn).lower(*arguments)
    start = time.perf_counter()
    executable = lowered.compile()

    def run() -> object:
        return jax.block_until_ready(executable(*arguments))

    run()
    compiled = speed.Compiled(run, time.perf_counter() - start)
    use = executable.memory_analysis()
    if use is None:
        raise RuntimeError(f"{platform} does not report a program's memory")
    held = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
    return Built(compiled, held - use.alias_size_in_bytes)


def compile_seconds(name: str) -> float:
    return build("oneapi", PROGRAMS[name]()).compiled.compile_seconds


def measure(name: str, peer: str) -> Program:
    workload = PROGRAMS[name]()
    theirs, ours = build(peer, workload), build("oneapi", workload)
    error = speed.worst_error(ours.compiled.run(), theirs.compiled.run())
    if error > workload.tolerance:
        raise ArithmeticError(f"the result is wrong by {error:.1e}")
    run = Pair(*speed.best_times(ours.compiled, theirs.compiled, 0))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as new_process:
        warm_seconds = new_process.submit(compile_seconds, name).result()
    return Program(
        run=run,
        cold_compile=Pair(ours.compiled.compile_seconds, theirs.compiled.compile_seconds),
        warm_compile=Pair(warm_seconds, theirs.compiled.compile_seconds),
        memory=Pair(ours.peak_bytes, theirs.peak_bytes),
    )


def describe_machine() -> str:
    device = jax.devices("oneapi")[0]
    return (
        f"Measured on {device.device_kind}, with {len(os.sched_getaffinity(0))} cores, "
        f"JAX {jax.__version__} and {device.client.platform_version.splitlines()[-1]}."
    )


@contextlib.contextmanager
def noting_failure(name: str, results: Results) -> Iterator[None]:
    print(f"Measuring {name}", file=sys.stderr, flush=True)
    try:
        yield
    except Exception as failure:
        results.failures[name] = " ".join(str(failure).split())[:120]


def measure_all(names: list[str], peer: str) -> Results:
    results = Results(describe_machine(), peer=speed.title_of(peer))
    for name in names:
        with noting_failure(name, results):
            if name in LATENCIES:
                results.latencies[name] = Pair(*getattr(latency, name)(("oneapi", peer)))
            else:
                group = results.workloads if name in WORKLOADS else results.extras
                group[name] = measure(name, peer)
    return results


def publish(results: Results, docs: Path) -> None:
    page = docs / "performance.md"
    page.write_text(FIGURES.sub(lambda _: markdown(results), page.read_text()))
    (docs / "speed.svg").write_text(chart.draw(results))


def main() -> int:
    everything = [*PROGRAMS, *LATENCIES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(everything)}")
    parser.add_argument("--peer", help=speed.PEER_HELP)
    parser.add_argument("--save", type=Path, default=ROOT / "build/bench.json", metavar="FILE")
    parser.add_argument("--publish", action="store_true", help="put the figures and chart in docs/")
    options = parser.parse_args()
    if unknown := set(options.names) - set(everything):
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(everything)}")
    if options.names and options.publish:
        parser.error("--publish takes a whole run, without names")

    with tempfile.TemporaryDirectory(prefix="jaxe-bench-") as empty_cache:
        os.environ.update(JAXE_CACHE_DIR=empty_cache, JAX_ENABLE_COMPILATION_CACHE="false")
        jax.config.update("jax_enable_compilation_cache", False)
        results = measure_all(
            options.names or everything, speed.start_backends("oneapi", options.peer)
        )
    print(markdown(results), end="")
    results.save(options.save)
    if options.publish:
        publish(results, ROOT / "docs")
    return int(bool(results.failures))


if __name__ == "__main__":
    sys.exit(main())
