"""Build and launch the benchmark's workloads with Intel's real GPU driver, without a GPU.

Usage: python -m tools.dry_run [NAME ...] [--gpus tgllp dg2 pvc]
Exits 1 on an error from the driver, a register spill, or a product that misses the matrix units.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workloads import WORKLOADS

WRAPPER = Path(__file__).with_name("gpu-dry-run")
HAS_XMX = {"tgllp": False, "dg2": True, "pvc": True}
XMX = "xmx"
DUMPS = "IGC_DumpToCustomDir"


class Complaints(logging.Handler):
    """Collects what jaxe logs about register spills and about matrix units."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if any(subject in record.getMessage() for subject in ("spills", "matrix units")):
            self.lines.append(record.getMessage())


def build_and_launch(fn: Callable[..., Any], args: tuple[Any, ...]) -> str:
    placed = jax.device_put(args, jax.devices("oneapi")[0])
    traced = jax.jit(fn).trace(*placed)
    executable = traced.lower().compile()
    # Nothing executes, so a loop that waits for a value may never end.
    if "while[" in str(traced.jaxpr):
        return "built"
    for _ in range(3):  # enough to record and replay
        jax.block_until_ready(executable(*placed))
    return "built and launched"


def check_xmx(gpu: str) -> str:
    for dtype in (jnp.bfloat16, jnp.float16):
        square = np.ones((512, 512), dtype)
        build_and_launch(jnp.dot, (square, square))
    code = "".join(path.read_text() for path in Path(os.environ[DUMPS]).glob("*.asm"))
    found = {kind for kind in ("bf", "hf") for line in code.splitlines() if _is_dpas(line, kind)}
    if len(found) != 2 * HAS_XMX[gpu]:
        raise RuntimeError(f"dpas is present for {sorted(found)}")
    return "dpas for bf16 and f16" if found else "no dpas, as the GPU has none"


def _is_dpas(line: str, kind: str) -> bool:
    return "dpas." in line and f":{kind} " in line


def run_here(gpu: str, names: list[str]) -> bool:
    complaints = Complaints()
    logging.getLogger("jaxe").addHandler(complaints)
    logging.getLogger("jaxe").setLevel(logging.INFO)
    passed = True
    for name in names:
        try:
            is_workload = name != XMX
            outcome = build_and_launch(*WORKLOADS[name]()[:2]) if is_workload else check_xmx(gpu)
        except RuntimeError as error:
            outcome = "FAILED"
            complaints.lines.append(str(error)[:1000])
        print(f"{gpu:6} {name:24} {outcome}", *complaints.lines, sep="\n    ", flush=True)
        passed &= not complaints.lines
        complaints.lines.clear()
    return passed


def run_on(gpu: str, names: list[str], **variables: str) -> bool:
    # The workloads make their inputs on the default backend, where values mean something.
    environment = {**os.environ, "JAX_PLATFORMS": "cpu,oneapi", "JAXE_CACHE_DIR": "", **variables}
    command = [str(WRAPPER), gpu, sys.executable, "-m", "tools.dry_run", "--inside", gpu, *names]
    status = subprocess.run(command, env=environment, check=False).returncode
    if status < 0:
        print(f"{gpu:6} FAILED: signal {-status} ended the process")
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"workloads, or {XMX} (default: all)")
    parser.add_argument("--gpus", nargs="+", choices=HAS_XMX, default=HAS_XMX)
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.names or [*WORKLOADS, XMX]
    if unknown := set(names) - {*WORKLOADS, XMX}:
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if options.inside:
        return int(not run_here(options.inside, names))
    passed = True
    for gpu in options.gpus:
        if workloads := [name for name in names if name != XMX]:
            passed &= run_on(gpu, workloads)
        if XMX in names:
            with tempfile.TemporaryDirectory() as folder:
                passed &= run_on(gpu, [XMX], IGC_ShaderDumpEnable="1", **{DUMPS: folder})
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
