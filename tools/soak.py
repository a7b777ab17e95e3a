"""Run very many executions and compiles. Exits 1 if memory, threads or descriptors keep growing."""

import argparse
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# The allocators settle within this much.
SLACK_BYTES = 32 << 20


class Use(NamedTuple):
    memory: int
    threads: int
    descriptors: int


def current_use() -> Use:
    gc.collect()
    own = Path("/proc/self")
    pages = int((own / "statm").read_text().split()[1])
    return Use(pages * 4096, *(len(list((own / name).iterdir())) for name in ("task", "fd")))


def stays_flat(what: str, count: int, step: Callable[[int], None]) -> bool:
    """Compares the end with the end of the first quarter."""
    for number in range(count // 4):
        step(number)
    early = current_use()
    for number in range(count // 4, count):
        step(number)
    late = current_use()
    print(
        f"{count} {what}: {early.memory >> 20} to {late.memory >> 20} MiB,",
        f"{early.threads} to {late.threads} threads,",
        f"{early.descriptors} to {late.descriptors} descriptors",
        flush=True,
    )
    return (
        late.memory <= early.memory + SLACK_BYTES
        and late.threads <= early.threads
        and late.descriptors <= early.descriptors
    )


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.soak", description=__doc__)
    parser.add_argument("--executions", type=int, default=200_000)
    parser.add_argument("--compiles", type=int, default=2000)
    options = parser.parse_args()
    x = np.arange(64, dtype=np.int32)
    update = jax.jit(lambda x, n: jnp.cumsum(x)[::-1] + n, donate_argnums=0)

    def execute(number: int) -> None:
        np.testing.assert_equal(int(np.asarray(update(jax.device_put(x), number))[-1]), number)

    def compile_another(number: int) -> None:
        np.testing.assert_array_equal(jax.jit(lambda x: x * 3 + number)(x), x * 3 + number)
        if number % 50 == 49:
            jax.clear_caches()

    results = [
        stays_flat("executions", options.executions, execute),
        stays_flat("compiles", options.compiles, compile_another),
    ]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
