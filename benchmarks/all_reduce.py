"""Times an all-reduce among four devices of one process, beside XLA:CPU's among four of its own.

Exits 1 when a result is wrong. A missed target is only reported.
"""

import os
import sys

import jax
import numpy as np
from jax import NamedSharding, P, lax

from benchmarks import speed

DEVICES = 4
SIZES = {"4 KiB": 4 << 10, "64 MiB": 64 << 20}  # on each device
TARGET = 1.5


def all_reduce_on(platform: str, rows: np.ndarray) -> speed.Compiled:
    mesh = jax.sharding.Mesh(np.array(jax.devices(platform)[:DEVICES]), ("i",))
    x = jax.device_put(rows, NamedSharding(mesh, P("i")))
    fn = jax.jit(
        jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    )
    for shard in fn(x).addressable_shards:
        if not np.array_equal(shard.data, rows.sum(0, keepdims=True)):
            sys.exit(f"The sum on {shard.device} is wrong.")
    return speed.Compiled(lambda: fn(x).block_until_ready(), 0)


def main() -> None:
    os.environ["JAXE_CPU_DEVICES"] = str(DEVICES)
    jax.config.update("jax_num_cpu_devices", DEVICES)
    if len(jax.devices("oneapi")) < DEVICES:
        print(f"The all-reduce is not measured: it needs {DEVICES} devices.")
        return
    print(f"\n| All-reduce on {DEVICES} devices | jaxe | XLA:CPU | Ratio | At most {TARGET} |")
    print("|---|---|---|---|---|")
    for name, size in SIZES.items():
        rows = np.random.default_rng(0).integers(99, size=(DEVICES, size // 4)).astype(np.float32)
        runs = (all_reduce_on(platform, rows) for platform in ("oneapi", "cpu"))
        ours, theirs = speed.best_times(next(runs), next(runs), 1 / TARGET)
        print(
            f"| {name} | {ours * 1e3:.3f} ms | {theirs * 1e3:.3f} ms | {ours / theirs:.2f} "
            f"| {'met' if ours <= TARGET * theirs else 'missed'} |"
        )


if __name__ == "__main__":
    main()
