"""Runs cases on Oclgrind, and judges their values and its log."""

import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax

from tools.compare import Tolerance, difference
from tools.outcome import PASSED, Outcome, Status
from tools.races.cases import CASES
from tools.worker import ROOT, Worker

DRIVER = "liboclgrind_driver.so"
TOLERANCE = Tolerance(of_largest=128)
SHOWN_LOG = 2500  # characters
SETTINGS = {
    "OCLGRIND_DATA_RACES": "1",
    "OCLGRIND_UNIFORM_WRITES": "1",  # two writes race even if they write the same
    "OCLGRIND_LOCAL_MEM_SIZE": str(1 << 20),  # jaxe is told the GPU's own
    "JAX_PLATFORMS": "oneapi,cpu",
    "JAXE_CACHE_DIR": "",
    "JAXE_DEBUG": "specialized",  # or a single op gets the kernel for any shape
    "JAXE_LIBRARIES": "off",
    "JAXE_TARGET": "",
    "JAXE_CPU_DEVICES": "1",
    "ONEAPI_DEVICE_SELECTOR": "",
}


class Gpu(NamedTuple):
    target: str
    cores: int | None = None  # else as many as it really has

    def __str__(self) -> str:
        return f"{self.target}:{self.cores}" if self.cores else self.target


def built_driver() -> Path | None:
    built = [*ROOT.glob(f"build/{DRIVER}"), *ROOT.glob(f"build/*/{DRIVER}")]
    return max(built, key=os.path.getmtime, default=None)


class _Refusals(logging.Handler):
    """A feature that jaxe does without would leave its kernels unchecked."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if "does not use" in record.getMessage():
            self.lines.append(record.getMessage())


def _compare(name: str) -> Outcome:
    function, *arguments = CASES[name]
    ours, reference = (jax.devices(platform)[0] for platform in ("oneapi", "cpu"))
    if "Oclgrind" not in ours.device_kind:
        raise RuntimeError(f"the device is {ours.device_kind}, and not Oclgrind")
    refusals = _Refusals()
    logging.getLogger("jaxe").addHandler(refusals)
    got, want = (jax.jit(function)(*jax.device_put(arguments, on)) for on in (ours, reference))
    fault = difference(got, want, TOLERANCE) or "\n".join(refusals.lines)
    logging.getLogger("jaxe").removeHandler(refusals)
    return Outcome(Status.FAILED, fault) if fault else PASSED


def outcomes(
    driver: Path, gpu: Gpu, names: list[str], timeout: float
) -> Iterator[tuple[str, Outcome]]:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        variables = {
            **SETTINGS,
            "JAXE_OPENCL_DRIVER": str(driver),
            "OCLGRIND_LOG": str(log),
            "STAND_IN_TARGET": gpu.target,
            "STAND_IN_CORES": str(gpu.cores or ""),
        }
        with Worker(variables, timeout) as worker:
            for name in names:
                outcome = worker.attempt(_compare, name)
                if outcome.passed and not log.exists():
                    outcome = Outcome(Status.FAILED, "Oclgrind keeps no log")
                elif log.exists() and (findings := log.read_text(errors="replace").strip()):
                    outcome = Outcome(Status.FAILED, f"{findings[:SHOWN_LOG]}\n{outcome.detail}")
                if not outcome.passed:
                    # What it cannot interpret, it prints.
                    outcome = outcome._replace(detail=f"{outcome.detail}\n{worker.printed}")
                    # Oclgrind falls silent after many findings, so the next case starts afresh.
                    worker.stop()
                    log.unlink(missing_ok=True)
                yield name, outcome
