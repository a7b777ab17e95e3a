"""Lets `jax.distributed.initialize()` find its arguments under MPICH's or Intel's mpiexec."""

import ctypes
import os
import socket

from jaxe import _library, _plugin
from jaxe._jax import backend

_LOOPBACK = "127.0.0.1"


def _free_port(host: str) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return int(probe.getsockname()[1])


def _from_first_process(text: str) -> str:
    _plugin.add_search_prefixes()
    received = ctypes.c_char_p()
    _library.broadcast(text.encode(), received)
    return (received.value or b"").decode()


class Mpiexec:
    name = "mpiexec"

    @classmethod
    def is_env_present(cls) -> bool:
        """srun may set the same variables, and JAX knows it already."""
        is_srun = "SLURM_PROCID" in os.environ and "MPI_LOCALRANKID" not in os.environ
        return "PMI_RANK" in os.environ and "PMI_SIZE" in os.environ and not is_srun

    @classmethod
    def get_coordinator_address(
        cls, timeout_secs: int | None, override_coordinator_port: str | None
    ) -> str:
        """A job on one host stays on loopback."""
        count = os.environ["PMI_SIZE"]
        is_local = os.environ.get("MPI_LOCALNRANKS", count) == count
        address = ""
        if cls.get_process_id() == 0:
            port = override_coordinator_port or _free_port(_LOOPBACK if is_local else "")
            address = f"{_LOOPBACK if is_local else socket.gethostname()}:{port}"
        address = _from_first_process(address)
        if is_local:
            os.environ.setdefault("JAX_COORDINATOR_BIND_ADDRESS", address)
        return address

    @classmethod
    def get_process_count(cls) -> int:
        return int(os.environ["PMI_SIZE"])

    @classmethod
    def get_process_id(cls) -> int:
        return int(os.environ["PMI_RANK"])

    @classmethod
    def get_local_process_id(cls) -> None:
        """JAX would keep one device for each process. The plugin divides all of them."""


def install() -> None:
    backend.add_cluster(Mpiexec)
