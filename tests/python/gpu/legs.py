"""The ways to test GPU code without a GPU. A device is chosen at start-up, so each is a process."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
POCL = {"JAXE_OPENCL_DRIVER": "libpocl.so.2"}
SANITIZED_BUILDS = "address", "thread"  # of `make sanitize`: Python cannot load their libraries


def stand_in(**variables):
    """The variables for the Level Zero stand-in, which is built with the C++ tests."""
    found = [*ROOT.glob("build/stand_in"), *ROOT.glob("build/*/stand_in")]
    built = [path for path in found if path.parent.name not in SANITIZED_BUILDS]
    assert built, "build the C++ tests first"
    return {
        "LD_LIBRARY_PATH": str(max(built, key=os.path.getmtime)),
        "ONEAPI_DEVICE_SELECTOR": "level_zero:gpu",
        "VIRTUAL_ENV": sys.prefix,
        **variables,
    }


def run(command, variables, status=0):
    """Returns all that the command prints."""
    result = subprocess.run(
        command,
        env={**os.environ, "JAXE_TARGET": "", **variables},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    assert result.returncode == status, f"exit status {result.returncode}\n{result.stdout}"
    return result.stdout


def python(*arguments, status=0, **variables):
    return run([sys.executable, *arguments], variables, status)
