"""Times an all-reduce between two processes of one device each, beside XLA:CPU's over Gloo.

All sockets are on loopback. Exits 1 when a result is wrong. A missed target is only reported.
"""

import functools
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import NamedSharding, P, lax
from jaxlib import _jax as jaxlib

PROCESSES = 2
# Bytes on each device, and calls in a round: both processes must make the same number.
SIZES = {"4 KiB": (4 << 10, 300), "64 MiB": (64 << 20, 3)}
ROUNDS = 5
LOOPBACK = "127.0.0.1"
# Unlike MPICH's default launcher, this one listens on no port.
MPIEXEC = Path(sys.executable).with_name("mpiexec.gforker")
WORKER = [sys.executable, "-m", "benchmarks.all_reduce_processes"]


def all_reduce_on(platform: str, rows: np.ndarray) -> Callable[[], Any]:
    devices = [jax.local_devices(process, platform)[0] for process in range(PROCESSES)]
    mesh = jax.sharding.Mesh(np.array(devices), ("i",))
    x = jax.make_array_from_callback(rows.shape, NamedSharding(mesh, P("i")), rows.__getitem__)
    fn = jax.jit(
        jax.shard_map(lambda x: lax.psum(x, "i"), mesh=mesh, in_specs=P("i"), out_specs=P())
    )
    if not np.array_equal(fn(x).addressable_data(0), rows.sum(0, keepdims=True)):
        sys.exit(f"The sum on {platform} is wrong.")
    return lambda: fn(x).block_until_ready()


def one_round(run: Callable[[], Any], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def work(transport: str, process: int) -> None:
    # JAX has no option for this, and Gloo would listen on the address of the host's name.
    gloo: Any = functools.partial(jaxlib.make_gloo_tcp_collectives, hostname=LOOPBACK)
    jaxlib.make_gloo_tcp_collectives = gloo
    jax.distributed.initialize(os.environ["JAX_COORDINATOR_BIND_ADDRESS"], PROCESSES, process)
    for name, (size, calls) in SIZES.items():
        rows = np.random.default_rng(0).integers(99, size=(PROCESSES, size // 4)).astype(np.float32)
        runs = [all_reduce_on(platform, rows) for platform in ("oneapi", "cpu")]
        ours, theirs = np.min([[one_round(run, calls) for run in runs] for _ in range(ROUNDS)], 0)
        if process == 0:
            print(
                f"| {name}, {transport} | {ours * 1e3:.3f} ms | {theirs * 1e3:.3f} ms "
                f"| {ours / theirs:.2f} | {'met' if ours <= theirs else 'missed'} |"
            )


def run_job(commands: list[list[str]], **variables: str) -> None:
    with socket.create_server((LOOPBACK, 0)) as probe:
        variables["JAX_COORDINATOR_BIND_ADDRESS"] = f"{LOOPBACK}:{probe.getsockname()[1]}"
    environment = {**os.environ, "JAX_PLATFORMS": "oneapi,cpu", **variables}
    jobs = [
        subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        for command in commands
    ]
    output = "".join(job.communicate()[0] for job in jobs)
    if any(job.returncode for job in jobs):
        sys.exit(output)
    print(*(line for line in output.splitlines() if line.startswith("| ")), sep="\n")


def main(arguments: list[str]) -> None:
    if arguments:
        return work(arguments[0], int(os.environ.get("PMI_RANK", arguments[-1])))
    print(f"\n| All-reduce on {PROCESSES} processes | jaxe | XLA:CPU | Ratio | At most 1 |")
    print("|---|---|---|---|---|")
    run_job([[*WORKER, "shared memory", str(process)] for process in range(PROCESSES)])
    if not MPIEXEC.exists():
        return print("\nMPI is not measured: it needs `pip install mpich`.")
    launcher = [str(MPIEXEC), "-n", str(PROCESSES)]
    return run_job([[*launcher, *WORKER, "MPI"]], JAXE_IPC="0", UCX_TLS="self,sm")


if __name__ == "__main__":
    main(sys.argv[1:])
