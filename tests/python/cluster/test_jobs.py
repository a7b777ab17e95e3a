"""Two processes of two devices each. All their sockets are on loopback."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def under_mpiexec(*steps, **variables):
    return run_python(JOB, *steps, launcher=MPIEXEC, **SETTINGS, **variables)


def test_the_demo_trains_to_the_loss_of_one_device_and_every_carrier_works():
    result = under_mpiexec("training", "descriptions", "every_carrier")
    assert "Loss on 2 x 2 devices" in result.stdout


def test_failures_reach_the_other_process_through_mpi():
    under_mpiexec("start", "failures", JAXE_IPC=0)


def test_failures_reach_the_other_process_through_mailboxes():
    under_mpiexec("start", "failures")


def test_one_host_needs_no_launcher_and_notices_a_death():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def run(process):
        variables = {**SETTINGS, "JAX_COORDINATOR_BIND_ADDRESS": address, "PROCESS": process}
        steps = "start", "without_a_launcher", "death"
        return run_python(JOB, *steps, succeeds=process == 0, **variables)

    with ThreadPoolExecutor(2) as threads:
        survivor, killed = threads.map(run, range(2))
    assert (survivor.stdout, killed.returncode) == ("noticed\n", -9)
