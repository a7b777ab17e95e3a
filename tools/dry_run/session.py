"""Runs checks in a process under tools/gpu-dry-run, so that a crash or a hang costs one row."""

import faulthandler
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jaxe._worker import describe_exception
from tools.dry_run import checks
from tools.dry_run.gpus import EMULATED_FLOAT64, GPUS
from tools.outcome import Outcome, Status
from tools.worker import ROOT

WRAPPER = ROOT / "tools/gpu-dry-run"
ANSWER = "outcome: "  # the driver prints too
TIMEOUT_MARK = "Timeout ("  # faulthandler's
SPILL = "spills"
LAST_WORDS = 3000  # characters


class Setup(NamedTuple):
    driver: str  # a folder from tools/get-intel-driver, or empty for the installed driver
    api: str
    gpu: str
    cards: int = 1
    tiles: int = 1  # of each card


def outcomes(setup: Setup, names: list[str], timeout: float) -> Iterator[tuple[str, Outcome]]:
    """One for each name, and one for "exit" if a process fails after its last check."""
    left = list(names)
    while left:
        with tempfile.TemporaryDirectory() as folder:
            errors = Path(folder, "errors")
            command = [str(WRAPPER), setup.gpu, sys.executable, "-m", __name__]
            with (
                errors.open("w") as error_file,
                subprocess.Popen(
                    [*command, setup.gpu, str(timeout), *left],
                    cwd=ROOT,
                    env=_environment(setup, left, folder),
                    stdout=subprocess.PIPE,
                    stderr=error_file,
                    text=True,
                    errors="replace",
                ) as process,
            ):
                assert process.stdout
                for line in process.stdout:
                    if ANSWER in line:
                        status, detail = json.loads(line.partition(ANSWER)[2])
                        yield left.pop(0), Outcome(Status(status), detail)
            if left or process.returncode:
                end = _describe_end(process.returncode, errors.read_text(errors="replace"), timeout)
                yield left.pop(0) if left else "exit", end


def _environment(setup: Setup, names: list[str], folder: str) -> dict[str, str]:
    variables = {
        **os.environ,
        "INTEL_DRIVER": setup.driver,
        "ONEAPI_DEVICE_SELECTOR": f"{setup.api}:gpu",
        # The workloads make their inputs on the default backend, where values mean something.
        "JAX_PLATFORMS": "cpu,oneapi",
        "JAXE_CACHE_DIR": "",
    }
    if setup.cards > 1:
        variables["GPUS"] = str(setup.cards)
    if setup.tiles > 1:
        variables["CreateMultipleSubDevices"] = str(setup.tiles)
    if checks.READ_LISTINGS.intersection(names):
        variables["IGC_ShaderDumpEnable"] = "1"
        variables[checks.LISTINGS] = folder
        variables[checks.SOURCES] = f"{folder}/sources"
    return variables


def _describe_end(status: int, errors: str, timeout: float) -> Outcome:
    if TIMEOUT_MARK in errors:
        stacks = errors.partition(TIMEOUT_MARK)[2].partition("\n")[2]
        return Outcome(Status.TIMED_OUT, f"no answer in {timeout:g} s\n{stacks[:LAST_WORDS]}")
    cause = f"signal {-status}" if status < 0 else f"status {status}"
    return Outcome(Status.CRASHED, f"the process ended with {cause}\n{errors[-LAST_WORDS:]}")


class _Complaints(logging.Handler):
    """Collects what jaxe logs about register spills and about features that it does without."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        subjects = (SPILL, "does not use", "jaxe is off")
        if any(subject in record.getMessage() for subject in subjects):
            self.lines.append(record.getMessage())


def _serve(gpu: str, timeout: float, names: list[str]) -> None:
    complaints = _Complaints()
    logging.getLogger("jaxe").addHandler(complaints)
    logging.getLogger("jaxe").setLevel(logging.INFO)
    for name in names:
        # Its thread needs no lock of Python's, so it ends a process that is stuck in the driver.
        faulthandler.dump_traceback_later(timeout, exit=True)
        try:
            outcome = Outcome(Status.PASSED, checks.run(name, GPUS[gpu]))
        except Exception as error:
            outcome = Outcome(Status.FAILED, describe_exception(error))
        if complaints.lines:
            # All that is asked of emulated float64, whose routines spill, is that it runs.
            may_spill = name == "float64" and EMULATED_FLOAT64 in GPUS[gpu].features
            if may_spill and all(SPILL in line for line in complaints.lines):
                outcome = outcome._replace(detail=f"{outcome.detail}, emulated and with spills")
            else:
                outcome = Outcome(Status.FAILED, "\n".join([*complaints.lines, outcome.detail]))
            complaints.lines.clear()
        print(ANSWER + json.dumps(outcome), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
