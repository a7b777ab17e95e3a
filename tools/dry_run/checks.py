"""What the dry run tries on a GPU. Each check says what it found, or raises."""

import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl

from benchmarks import pallas_kernels
from benchmarks.workloads import WORKLOADS
from jaxe import _doctor, memory
from tools import gpu_plan
from tools.dry_run.gpus import EMULATED_FLOAT64, LARGE_REGISTERS, XMX, XMX_TF32, Gpu
from tools.models.programs import PROGRAMS

BUILDERS: dict[str, Callable[[], tuple[Any, ...]]] = {**WORKLOADS, **PROGRAMS}
SOURCES = "JAXE_DUMP_DIR"
LISTINGS = "IGC_DumpToCustomDir"
# Such as `mad (16|M0) r12.0<1>:f`, or the `madm` of the GPUs that have steps for division.
FLOAT_MULTIPLY_ADD = re.compile(r"\bmadm? \(\d+\|M\d+\)\s+(?:\(\S+\s+)?\S+:f\s")


class Product(NamedTuple):
    dtype: Any
    options: dict[str, Any]  # of jnp.dot
    spelling: str  # of the type in a listing
    feature: str


PRODUCTS = {
    "bf16": Product(jnp.bfloat16, {}, "bf", XMX),
    "f16": Product(jnp.float16, {}, "hf", XMX),
    "int8": Product(jnp.int8, {"preferred_element_type": jnp.int32}, "b", XMX),
    "tf32": Product(jnp.float32, {"precision": "high"}, "tf32", XMX_TF32),
}


def has_current_driver() -> bool:
    return bool(os.environ.get("INTEL_DRIVER"))


def api() -> str:
    return os.environ["ONEAPI_DEVICE_SELECTOR"].partition(":")[0]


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


def machine_code(fn: Callable[..., Any], *args: Any) -> str:
    """Of the program's own kernels, and not of those that check a feature at its first use."""
    sources = Path(os.environ[SOURCES])
    shutil.rmtree(sources, ignore_errors=True)
    build_and_launch(fn, args)
    heads = [f"//.kernel {source.stem}" for source in sources.rglob("*.cl")]
    listings = [path.read_text() for path in Path(os.environ[LISTINGS]).glob("*.asm")]
    if code := "".join(text for text in listings if any(head in text for head in heads)):
        return code
    raise RuntimeError("Intel's compiler wrote no listing of the program's kernels")


def found_features() -> list[str]:
    report = next(each.text for each in _doctor._survey() if each.text.startswith(f"{api()}:0 "))
    return report.partition("features: ")[2].partition("\n")[0].split(", ")


def check_device(gpu: Gpu) -> str:
    device = jax.devices("oneapi")[0]
    if (used := memory.devices()[device.id].api) != api():
        raise RuntimeError(f"the device is reached through {used}")
    if device.architecture != gpu.family:
        raise RuntimeError(f"the family is {device.architecture}, and should be {gpu.family}")
    found = found_features()
    listed = ", ".join(found)
    # An older driver lacks some of the GPU's features, but neither of these two.
    required = gpu.features if has_current_driver() else gpu.features & {XMX, LARGE_REGISTERS}
    # check_float64 knows where emulation is due.
    wrong = (set(found) - gpu.features) | (required - {EMULATED_FLOAT64, *found})
    if wrong:
        raise RuntimeError(f"the features are wrong about {', '.join(sorted(wrong))}: {listed}")
    return f"{gpu.family}, with {listed}"


def check_xmx(gpu: Gpu) -> str:
    # Debian 12's compiler makes no dpas of the tf32 built-in.
    kinds = [kind for kind in PRODUCTS if kind != "tf32" or has_current_driver()]
    found = [kind for kind in kinds if _uses_dpas(PRODUCTS[kind])]
    offered = [kind for kind, product in PRODUCTS.items() if product.feature in gpu.features]
    expected = [kind for kind in offered if kind in kinds]
    if found != expected:
        raise RuntimeError(f"dpas is present for {found}, and should be for {expected}")
    if not found:
        return "no dpas, as the GPU has none"
    unchecked = "".join(f" ({k} needs INTEL_DRIVER)" for k in offered if k not in kinds)
    return f"dpas for {', '.join(found)}{unchecked}"


def _uses_dpas(product: Product) -> bool:
    square = np.ones((512, 512), product.dtype)
    code = machine_code(partial(jnp.dot, **product.options), square, square)
    return any("dpas." in line and f":{product.spelling} " in line for line in code.splitlines())


def check_division(_: Gpu) -> str:
    """A reciprocal is only close. Rounding correctly takes multiply-adds that find the error."""
    ones = np.ones(1 << 16, np.float32)
    if not FLOAT_MULTIPLY_ADD.search(machine_code(jnp.divide, ones, ones)):
        raise RuntimeError("a float32 quotient is a bare product with the reciprocal")
    return "the quotient is refined"


def check_float64(gpu: Gpu) -> str:
    def program(x: jax.Array) -> jax.Array:
        return (jnp.exp(x) / jnp.sqrt(x) @ x).sum(axis=0)

    try:
        with jax.enable_x64():
            return build_and_launch(program, (np.ones((64, 64), np.float64),))
    except jax.errors.JaxRuntimeError as error:
        emulates = has_current_driver() and api() == "level_zero"
        if not emulates and EMULATED_FLOAT64 in gpu.features and "needs float64" in str(error):
            return "refused by name, as emulation needs a current driver and Level Zero"
        raise


def check_collectives(_: Gpu) -> str:
    """Among all the GPUs and tiles that the driver poses."""
    devices = jax.devices("oneapi")

    def overlapping(x: jax.Array) -> tuple[jax.Array, ...]:
        return jax.lax.psum(x, "i"), jax.lax.pmax(x[:8], "i"), x * 3

    step = jax.pmap(overlapping, "i", devices=devices)
    x = np.ones((len(devices), 1 << 20), np.float32)
    for _turn in range(3):
        jax.block_until_ready(step(x))
    jax.device_put(jax.device_put(x, devices[0]), devices[-1]).block_until_ready()
    return f"launched on {len(devices)} device(s)"


def check_algorithms(_: Gpu) -> str:
    """Only builds them, since their arguments would take gigabytes."""
    with jax.default_device(jax.devices("oneapi")[0]):
        for case in gpu_plan.CASES.values():
            jax.jit(case.function, donate_argnums=case.donated).lower(*case.arguments).compile()
    return f"built {len(gpu_plan.CASES)} programs"


def check_pallas(_: Gpu) -> str:
    for make in pallas_kernels.CASES:
        case = make(pl.pallas_call)
        build_and_launch(case.kernel, case.inputs)
    return f"built {len(pallas_kernels.CASES)} kernels"


CHECKS: dict[str, Callable[[Gpu], str]] = {
    "device": check_device,
    "xmx": check_xmx,
    "division": check_division,
    "float64": check_float64,
    "algorithms": check_algorithms,
    "pallas": check_pallas,
    "collectives": check_collectives,
}
READ_LISTINGS = {"xmx", "division"}


def run(name: str, gpu: Gpu) -> str:
    return CHECKS[name](gpu) if name in CHECKS else build_and_launch(*BUILDERS[name]()[:2])
