"""From a case to its kernels' sources with jaxe, and from those to machine code with ocloc."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import jax

from tools.inner_loop.cases import Case
from tools.inner_loop.cost_model import UnfitError
from tools.inner_loop.gpus import Gpu
from tools.inner_loop.machine_code import Kernel

OPTIONS = "-cl-std=CL2.0 -cl-denorms-are-zero -w"  # as the runtime gives them


def compile_case(name: str, case: Case, dumps: Path) -> tuple[list[tuple[str, int]], int]:
    """The source and the work-items of each launch, and the bytes that they all are given."""

    def program(*arguments: jax.Array) -> jax.Array:
        return case.function(*arguments)

    program.__name__ = name  # which names the dump's folder
    place = jax.sharding.SingleDeviceSharding(jax.devices("oneapi")[0])
    with jax.enable_x64(case.work.arithmetic == "float64"):
        shapes = [jax.ShapeDtypeStruct(*each, sharding=place) for each in case.arguments]
        try:
            jax.jit(program).lower(*shapes).compile()
        except jax.errors.JaxRuntimeError as error:
            raise UnfitError(f"jaxe failed: {str(error)[:1000]}") from error
    (plan,) = dumps.glob(f"jit_{name}.*/plan.txt")
    launches = [
        (plan.with_name(f"{kernel}.cl").read_text(), int(groups) * int(size))
        for kernel, groups, size in re.findall(r"(\w+) <(\d+) x (\d+)>", plan.read_text())
    ]
    slices = re.findall(r"s\d+\[(\d+):(\d+)\]", plan.read_text())
    return launches, sum(int(end) - int(start) for start, end in slices)


def build(source: str, gpu: Gpu, ocloc: str) -> Kernel:
    command = [ocloc, "compile", "-file", "k.cl", "-options", OPTIONS, "-device"]
    command += gpu.device.split()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cl").write_text(source)
        environment = {**os.environ, "IGC_ShaderDumpEnable": "1", "IGC_DumpToCustomDir": folder}
        run = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        listings = [
            path
            for path in sorted(Path(folder).glob("*.asm"), key=lambda path: path.stat().st_mtime_ns)
            if "Intel_Symbol_Table" not in path.read_text()
        ]
        if run.returncode or not listings:
            raise UnfitError(f"ocloc failed: {(run.stdout + run.stderr)[-1000:]}")
        listing = listings[-1]  # any others are attempts that the compiler gave up
        simd = int(re.findall(r"simd(\d+)", listing.name)[0])
        return Kernel(listing.read_text(), simd, gpu.register_bytes)
