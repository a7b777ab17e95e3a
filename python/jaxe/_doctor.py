"""A report on the machine, to read or to paste into a bug."""

import importlib.metadata
import os
import platform
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxe import _library, _plugin, _sycl
from jaxe._jax import PLATFORM

_PACKAGES = ("jaxe", "jax", "jaxlib", "intel-opencl-rt")
# Not all that start with NEO: NEO4J_PASSWORD is none of the driver's.
_VARIABLES = ("JAXE_", "JAX_PLATFORMS", "ONEAPI_DEVICE_SELECTOR", "ZE_", "NEO_", "NEORead")
_INTEL = "0x8086"
_DISPLAY_CLASS = "0x03"
_SMALL_BAR_BYTES = 256 << 20


class Finding(NamedTuple):
    driver: str
    is_device: bool
    text: str  # a device's description, or why the driver has none


def _say(text: str, depth: int = 1) -> None:
    print(textwrap.indent(text, "  " * depth), flush=True)


def _version(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{package} not installed"


def system() -> list[str]:
    return [
        f"{platform.platform()}, Python {platform.python_version()}",
        ", ".join(_version(package) for package in _PACKAGES),
    ]


def settings() -> dict[str, str]:
    return {name: os.environ[name] for name in sorted(os.environ) if name.startswith(_VARIABLES)}


def _survey() -> list[Finding]:
    findings = []

    def report(driver: bytes, is_device: bool, text: bytes) -> None:
        findings.append(Finding(os.fsdecode(driver), is_device, text.decode(errors="replace")))

    _plugin.add_search_prefixes()
    _library.survey(_library.Report(report))
    return findings


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _intel_gpus(root: Path) -> list[Path]:
    return [
        device
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if _read(device / "vendor") == _INTEL and _read(device / "class").startswith(_DISPLAY_CLASS)
    ]


def _has_small_bar(gpu: Path) -> bool:
    """An integrated GPU, which sits on bus 0, needs no more."""
    regions = [line.split() for line in _read(gpu / "resource").splitlines()]
    sizes = [int(end, 16) - int(start, 16) + 1 for start, end, _ in regions]
    return ":00:" not in gpu.name and bool(sizes) and max(sizes) <= _SMALL_BAR_BYTES


def advice(findings: list[Finding], root: Path = Path("/")) -> Iterator[str]:
    """What keeps a GPU from being used, on the machine whose files are under `root`."""
    if _plugin.has_intel_plugin():
        yield "Intel's JAX plugin is installed too, which turns jaxe off. Uninstall one of them."
    gpus = _intel_gpus(root)
    for gpu in gpus:
        if not (gpu / "driver").exists():
            yield f"The GPU at {gpu.name} has no kernel driver (i915 or xe). Try a newer kernel."
        if _has_small_bar(gpu):
            yield f"The card at {gpu.name} has a small BAR. Turn on Resizable BAR in the firmware."
    nodes = [*root.glob("dev/dri/renderD*"), *root.glob("dev/dxg")]
    for node in nodes:
        if not os.access(node, os.R_OK | os.W_OK):
            yield f"You may not use {node}. Run `sudo usermod -aG render $USER` and log in again."
    if gpus and not nodes:
        yield "There is no /dev/dri/renderD*. Give a container the GPU with `--device /dev/dri`."
    if (root / "dev/nvidiactl").exists() and not gpus and "JAXE_OPENCL_DRIVER" not in os.environ:
        yield "JAXE_OPENCL_DRIVER=libnvidia-opencl.so.1 selects the NVIDIA card."

    problem = next((f.text for f in findings if f.driver == "Level Zero" and not f.is_device), "")
    if "libocloc" in problem:
        yield "Level Zero needs ocloc: install intel-ocloc. Until then OpenCL takes the GPU."
    elif problem and not gpus and not (root / "dev/dxg").exists():
        yield "This machine shows no Intel GPU. JAX_PLATFORMS=oneapi,cpu selects the CPU device."
    elif "libze_loader" in problem:
        yield "The Level Zero loader is missing or too old: install libze1."
    elif problem:
        yield (
            "Level Zero has no driver for the GPU: install libze-intel-gpu1 and intel-opencl-icd, "
            "in a release that is newer than the GPU."
        )


def drivers_and_advice() -> tuple[list[Finding], list[str]]:
    findings = _survey()
    return findings, list(advice(findings))


def _loop(x: Any, xp: Any) -> Any:
    def step(_: Any, y: Any) -> Any:
        return (y + xp.roll(y, 1, axis=0)) / 2

    if xp is jnp:
        return jax.lax.fori_loop(0, 300, step, x)
    for _ in range(300):
        x = step(_, x)
    return x


def _narrow_product(x: Any, xp: Any) -> Any:
    narrow = x.astype(jnp.bfloat16)
    if xp is jnp:
        return jnp.dot(narrow, narrow, preferred_element_type=jnp.float32)
    return narrow.astype(np.float32) @ narrow.astype(np.float32)


# Each takes a square matrix, and jax.numpy or NumPy.
_CHECKS: dict[str, Callable[[Any, Any], Any]] = {
    "transfer": lambda x, _: x,
    "elementwise": lambda x, xp: xp.exp(x) / (1 + x.T),
    "reductions": lambda x, _: x.sum(axis=0) * x.max(axis=1),
    "scan and sort": lambda x, xp: xp.cumsum(xp.sort(x, axis=1), axis=1),
    "float32 product": lambda x, _: x @ x,
    "bfloat16 product": _narrow_product,
    "loop": _loop,
}


def _smoothed(x: Any, xp: Any) -> Any:
    """Each of 512 channels becomes a mix of all, at three neighbouring places."""
    if xp is jnp:
        return jax.lax.conv(x[None], jnp.stack([x, x.T, x], axis=2), (1,), "VALID")[0]
    return x @ x[:, :-2] + x.T @ x[:, 1:-1] + x @ x[:, 2:]


# These are large enough for jaxe-sycl at a side of 512.
_LIBRARY_CHECKS: dict[str, Callable[[Any, Any], Any]] = {
    "product": lambda x, _: x @ x,
    "bfloat16 product": _narrow_product,
    "convolution": _smoothed,
    "factorisation": lambda x, xp: xp.linalg.cholesky(x + x.T + 512 * xp.eye(512)) + 1,
    "FFT": lambda x, xp: abs(xp.fft.fft(x)) + 100,
}


def _fault(check: Callable[[Any, Any], Any], device: Any, side: int = 256) -> str | None:
    matrix = np.random.default_rng(0).random((side, side), np.float32)
    try:
        got = np.asarray(jax.jit(lambda x: check(x, jnp))(jax.device_put(matrix, device)))
    except RuntimeError as error:
        return str(error)
    return None if np.allclose(got, check(matrix, np), rtol=1e-4) else "wrong values"


def _calls_library(check: Callable[[Any, Any], Any], device: Any) -> bool:
    matrix = jax.device_put(np.zeros((512, 512), np.float32), device)
    return '"jaxe_sycl"' in (
        jax.jit(lambda x: check(x, jnp)).lower(matrix).compile().as_text() or ""
    )


def _library_test(device: Any) -> bool:
    if not _sycl.is_installed():
        _say("jaxe-sycl is not installed: no oneMKL, oneDNN or sycl::queue")
        return True
    _, is_on, libraries = device.client.platform_version.partition("libraries for ")
    if not is_on:
        _say("jaxe-sycl is installed, but its libraries are off here: see JAXE_LIBRARIES")
        return True
    _say(f"jaxe-sycl is on for {libraries}")
    passed = True
    for name, check in _LIBRARY_CHECKS.items():
        fault = _fault(check, device, 512)
        if fault:
            _say(f"{name}: FAILED: {fault}. JAXE_LIBRARIES=off avoids the libraries.", 2)
        else:
            _say(f"{name}: ok, {'by' if _calls_library(check, device) else 'WITHOUT'} a library", 2)
        passed &= fault is None
    return passed


def _self_test() -> bool:
    try:
        devices = jax.devices(PLATFORM)
    except RuntimeError as error:
        _say(f"FAILED: JAX has no oneapi device: {error}")
        return False
    _say(f"JAX's default backend is {jax.default_backend()}")
    passed = True
    for device in devices:
        _say(f"{device} is {device.device_kind}")
        for name, check in _CHECKS.items():
            fault = _fault(check, device)
            _say(f"{name}: FAILED: {fault}" if fault else f"{name}: ok", 2)
            passed &= fault is None
    return _library_test(devices[0]) and passed


def examine() -> bool:
    """Prints the report, and says whether the self-test passed."""
    print("System")
    _say("\n".join(system()))
    for name, value in settings().items():
        _say(f"{name}={value}")
    print("Drivers", flush=True)
    try:
        findings, hints = drivers_and_advice()
    except RuntimeError as error:
        _say(f"FAILED: {error}")
        return False
    for driver in dict.fromkeys(finding.driver for finding in findings):
        _say(driver)
        for finding in findings:
            if finding.driver == driver:
                _say(finding.text.replace("\n", "\n  "), 2)
    print("Advice")
    _say("\n".join(hints) or "None.")
    print("Self-test", flush=True)
    return _self_test()
