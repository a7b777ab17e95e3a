"""Build and launch the workloads and the models with Intel's real GPU driver, without a GPU.

Usage: python -m tools.dry_run [NAME ...] [--gpus tgllp dg2 pvc mtl bmg]
The last two need INTEL_DRIVER set to a folder from tools/get-intel-driver.
Exits 1 on an error from the driver, a register spill, a feature that fails its check at first use,
or a matmul that misses XMX.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.workloads import WORKLOADS
from tools.models.programs import NEED_A_DOWNLOAD, PROGRAMS

WRAPPER = Path(__file__).with_name("gpu-dry-run")
BUILDERS: dict[str, Callable[[], tuple[Any, ...]]] = {**WORKLOADS, **PROGRAMS}
XMX_TYPES = {
    "tgllp": [],
    "dg2": ["bf16", "f16", "int8"],
    "pvc": ["bf16", "f16", "int8", "tf32"],
    "mtl": [],
    "bmg": ["bf16", "f16", "int8", "tf32"],
}
NEED_A_CURRENT_DRIVER = {"mtl", "bmg"}
# The operands' type, the options that ask for such a product, and how a listing spells the type.
PRODUCTS: dict[str, tuple[Any, dict[str, Any], str]] = {
    "bf16": (jnp.bfloat16, {}, "bf"),
    "f16": (jnp.float16, {}, "hf"),
    "int8": (jnp.int8, {"preferred_element_type": jnp.int32}, "b"),
    "tf32": (jnp.float32, {"precision": "high"}, "tf32"),
}
XMX = "xmx"
DUMPS = "IGC_DumpToCustomDir"


class Complaints(logging.Handler):
    """Collects what jaxe logs about register spills and about features that it does without."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if any(subject in record.getMessage() for subject in ("spills", "does not use")):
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


def has_current_driver() -> bool:
    return bool(os.environ.get("INTEL_DRIVER"))


def checkable(kinds: Iterable[str]) -> list[str]:
    # Debian 12's compiler makes no dpas of the tf32 built-in.
    return [kind for kind in kinds if kind != "tf32" or has_current_driver()]


def check_xmx(gpu: str) -> str:
    kinds = checkable(PRODUCTS)
    found = [kind for kind in kinds if _uses_dpas(*PRODUCTS[kind])]
    expected = [kind for kind in kinds if kind in XMX_TYPES[gpu]]
    if found != expected:
        raise RuntimeError(f"dpas is present for {found}, and should be for {expected}")
    if not found:
        return "no dpas, as the GPU has none"
    unchecked = "".join(f" ({k} needs INTEL_DRIVER)" for k in XMX_TYPES[gpu] if k not in kinds)
    return f"dpas for {', '.join(found)}{unchecked}"


def _uses_dpas(dtype: Any, options: dict[str, Any], spelling: str) -> bool:
    square = np.ones((512, 512), dtype)
    build_and_launch(partial(jnp.dot, **options), (square, square))
    code = "".join(path.read_text() for path in Path(os.environ[DUMPS]).glob("*.asm"))
    return any("dpas." in line and f":{spelling} " in line for line in code.splitlines())


def run_here(gpu: str, names: list[str]) -> bool:
    complaints = Complaints()
    logging.getLogger("jaxe").addHandler(complaints)
    logging.getLogger("jaxe").setLevel(logging.INFO)
    passed = True
    for name in names:
        try:
            is_workload = name != XMX
            outcome = build_and_launch(*BUILDERS[name]()[:2]) if is_workload else check_xmx(gpu)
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
    parser.add_argument(
        "names",
        nargs="*",
        help=f"workloads, {XMX}, {', '.join(PROGRAMS)} (default: all that need no download)",
    )
    parser.add_argument(
        "--gpus", nargs="+", choices=XMX_TYPES, help="default: all that the driver knows"
    )
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.names or [name for name in (*BUILDERS, XMX) if name not in NEED_A_DOWNLOAD]
    if unknown := set(names) - {*BUILDERS, XMX}:
        parser.error(f"no workload is called {', '.join(sorted(unknown))}")
    if options.inside:
        return int(not run_here(options.inside, names))
    known = [gpu for gpu in XMX_TYPES if has_current_driver() or gpu not in NEED_A_CURRENT_DRIVER]
    if unknown := set(options.gpus or ()) - set(known):
        parser.error(
            f"for {' and '.join(sorted(unknown))}, run tools/get-intel-driver FOLDER "
            "and set INTEL_DRIVER=FOLDER"
        )
    passed = True
    for gpu in options.gpus or known:
        if workloads := [name for name in names if name != XMX]:
            passed &= run_on(gpu, workloads)
        if XMX in names:
            with tempfile.TemporaryDirectory() as folder:
                passed &= run_on(gpu, [XMX], IGC_ShaderDumpEnable="1", **{DUMPS: folder})
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
