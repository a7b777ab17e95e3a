"""Two processes of two devices each. All their sockets are on loopback."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.python.gpu.legs import stand_in
from tests.python.processes import run_python

JOB = Path(__file__).with_name("job.py")
SETTINGS = {
    "JAXE_CPU_DEVICES": 2,
    "JAX_PLATFORMS": "oneapi",
    "PYTHONPATH": os.pathsep.join([str(JOB.parents[3] / "examples"), os.getenv("PYTHONPATH", "")]),
    "UCX_TLS": "self,sm",  # MPI opens no network port
}
# Unlike MPICH's default launcher, this one listens on none either.
MPIEXEC = Path(sys.executable).with_name("mpiexec.gforker"), "-n", "2"


def test_the_demo_trains_to_the_loss_of_one_device_and_every_transport_works_and_reports_failures():
    steps = "training", "descriptions", "every_transport", "failures", "departure"
    result = run_python(JOB, *steps, launcher=MPIEXEC, **SETTINGS)
    assert "Loss on 2 x 2 devices" in result.stdout


@pytest.mark.parametrize(
    ("peers", "steps"),
    [
        ("all", ["start", "stand_in_gpus", "failures"]),
        ("tiles", ["start", "stand_in_gpus"]),
        ("faulty", ["start", "stand_in_gpus"]),
    ],
)
def test_processes_read_each_other_s_gpus_where_they_can(peers, steps):
    gpus = stand_in(STAND_IN_GPUS="tiled,tiled", STAND_IN_NAME="tile", STAND_IN_MINOR_VERSION="4")
    variables = {**SETTINGS, **gpus, "STAND_IN_PEERS": peers}
    variables.update(JAXE_CPU_DEVICES=None, JAXE_TARGET=None)
    result = run_python(JOB, *steps, launcher=MPIEXEC, **variables)
    assert ("does not use the direct copy" in result.stderr) == (peers == "faulty")


def test_one_host_needs_no_launcher_and_notices_a_death():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def run(process):
        variables = {**SETTINGS, "JAX_COORDINATOR_BIND_ADDRESS": address, "PROCESS": process}
        steps = "start_by_hand", "without_a_launcher", "death"
        return run_python(JOB, *steps, succeeds=process == 0, **variables)

    with ThreadPoolExecutor(2) as threads:
        survivor, killed = threads.map(run, range(2))
    assert (survivor.stdout, killed.returncode) == ("noticed\n", -9)


def test_mpi_that_serves_one_thread_at_a_time_works_with_a_warning():
    script = """
import ctypes, sys, jax, jaxe
from jax.experimental.multihost_utils import process_allgather
mpi = ctypes.CDLL(sys.prefix + "/lib/libmpi.so.12")
mpi.MPI_Init_thread(None, None, 2, ctypes.byref(ctypes.c_int()))
jax.distributed.initialize()
assert process_allgather(jax.process_index()).tolist() == [0, 1]
jax.distributed.shutdown()
mpi.MPI_Finalize()
"""
    result = run_python("-c", script, launcher=MPIEXEC, JAXE_IPC="false", **SETTINGS)
    assert result.stderr.count("MPI was started with MPI_THREAD_SERIALIZED") == 2
