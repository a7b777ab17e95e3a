"""jaxe.profile: where a function's time on the device goes."""

import ctypes
import dataclasses
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxe import _library

_MAX_RUNS = 20
_ENOUGH_SECONDS = 0.5
_SMALLEST_FOOTPRINT = 1 << 16
_LARGEST_FOOTPRINT = 1 << 28
_ROWS_SHOWN = 40
# Generated names are hashes, and this much of one finds its file in a dump.
_GENERATED_NAME_LENGTH, _SHORT_NAME_LENGTH = 33, 9
# Ends the name of an exchange that runs beside kernels.
_OVERLAPPED = " (overlapped)"


@dataclasses.dataclass(frozen=True)
class KernelProfile:
    """The calls of one kernel, copy or custom call for one op. The figures are their totals."""

    name: str
    op: str
    source: str  # "file:line", or empty
    calls: int
    seconds: float
    bytes: int
    flops: int
    roofline: float  # the least time that the device needs for the bytes and flops, over `seconds`


class _Activity(NamedTuple):
    device: int
    name: bytes
    op: bytes
    source: bytes
    calls: int
    seconds: float
    flops: int  # of one call, as are the bytes
    bytes: int
    relative_peak: float  # of its arithmetic, over float32's


def _measured(measure: Callable[..., None], *arguments: int) -> float:
    rate = ctypes.c_double()
    measure(*arguments, ctypes.byref(rate))
    return rate.value


class _Roofline:
    """The devices' limits, each measured when it is first needed."""

    def __init__(self) -> None:
        self._rates: dict[tuple[Any, ...], float] = {}

    def min_seconds(self, activity: _Activity) -> float:
        # A power of four, rounded down because a smaller footprint is never slower.
        footprint = 1 << (max(activity.bytes, _SMALLEST_FOOTPRINT).bit_length() - 1 & ~1)
        bandwidth = self._rate(
            _library.measure_bandwidth, activity.device, min(footprint, _LARGEST_FOOTPRINT)
        )
        flops = self._rate(_library.measure_peak_flops, activity.device) * activity.relative_peak
        return activity.calls * max(activity.bytes / bandwidth, activity.flops / flops)

    def _rate(self, measure: Callable[..., None], *arguments: int) -> float:
        if arguments not in self._rates:
            self._rates[arguments] = _measured(measure, *arguments)
        return self._rates[arguments]


def _record(run: Callable[[], Any]) -> list[_Activity]:
    activities = []
    profiler = _library.start_recording()
    try:
        jax.block_until_ready(run())
        jax.effects_barrier()
    finally:
        visit = _library.ActivityVisitor(lambda *fields: activities.append(_Activity(*fields)))
        _library.stop_recording(profiler, visit)
    return activities


def _address_of(device: Any) -> int:
    """The runtime's own object for a device, which only a recording gives out."""
    return _record(lambda: jax.device_put(np.zeros(1, np.float32), device))[0].device


def peak_flops(device: Any) -> float:
    """Operations per second of a kernel that has only float32 multiply-adds."""
    return _measured(_library.measure_peak_flops, _address_of(device))


def peak_bandwidth(device: Any) -> float:
    """Bytes per second of a kernel that only reads or copies much memory."""
    return _measured(_library.measure_bandwidth, _address_of(device), _LARGEST_FOOTPRINT)


def _record_best(run: Callable[[], Any], arguments: list[jax.Array]) -> list[_Activity]:
    """Each activity at its fastest, over the last runs that did the same work."""

    def work(activities: list[_Activity]) -> list[_Activity]:
        return [each._replace(seconds=0) for each in activities]

    best = _record(run)
    deadline = time.perf_counter() + _ENOUGH_SECONDS
    for _ in range(_MAX_RUNS - 1):
        if any(each.is_deleted() for each in arguments) or time.perf_counter() > deadline:
            break
        latest = _record(run)
        best = list(map(min, best, latest)) if work(best) == work(latest) else latest
    return best


def _summarise(activities: list[_Activity]) -> list[KernelProfile]:
    groups: dict[tuple[str, str, str], list[_Activity]] = {}
    for each in activities:
        name, op, source = map(os.fsdecode, (each.name, each.op, each.source))
        groups.setdefault((name, op, source), []).append(each)
    roofline = _Roofline()
    kernels = []
    for names, group in groups.items():
        seconds = sum(each.seconds for each in group)
        kernels.append(
            KernelProfile(
                *names,
                calls=sum(each.calls for each in group),
                seconds=seconds,
                bytes=sum(each.calls * each.bytes for each in group),
                flops=sum(each.calls * each.flops for each in group),
                roofline=sum(map(roofline.min_seconds, group)) / seconds if seconds else 0.0,
            )
        )
    return sorted(kernels, key=lambda kernel: -kernel.seconds)


def quantity(value: float, units: tuple[str, ...]) -> str:
    scale = 0
    while value >= 999.5 and scale < len(units) - 1:
        value, scale = value / 1000, scale + 1
    return f"{value:.3g} {units[scale]}".rstrip()


def duration(seconds: float) -> str:
    return quantity(seconds * 1e9, ("ns", "us", "ms", "s"))


def _table(kernels: list[KernelProfile]) -> str:
    overlapped = sum(kernel.seconds for kernel in kernels if kernel.name.endswith(_OVERLAPPED))
    total = sum(kernel.seconds for kernel in kernels if not kernel.name.endswith(_OVERLAPPED))
    numbers = ("time", "share", "calls", "bytes", "flops", "roofline")
    rows = [(*numbers, "kernel", "source", "op")]
    for kernel in kernels[:_ROWS_SHOWN]:
        is_generated = len(kernel.name) == _GENERATED_NAME_LENGTH and kernel.name.isalnum()
        rows.append(
            (
                duration(kernel.seconds),
                "" if kernel.name.endswith(_OVERLAPPED) else f"{kernel.seconds / (total or 1):.1%}",
                str(kernel.calls),
                quantity(kernel.bytes, ("B", "kB", "MB", "GB", "TB")),
                quantity(kernel.flops, ("", "k", "M", "G", "T")),
                f"{kernel.roofline:.0%}",
                kernel.name[:_SHORT_NAME_LENGTH] if is_generated else kernel.name,
                kernel.source.rpartition("/")[2],
                kernel.op,
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.rjust] * len(numbers) + [str.ljust] * 3
    lines = [
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)
        ).rstrip()
        for row in rows
    ]
    if rest := kernels[_ROWS_SHOWN:]:
        lines.append(f"{len(rest)} more rows take {duration(sum(k.seconds for k in rest))}")
    lines.append(f"{duration(total)} in {sum(kernel.calls for kernel in kernels)} calls")
    if overlapped:
        lines.append(f"Overlapped collectives take {duration(overlapped)} beside that")
    return "\n".join(lines)


def profile(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> list[KernelProfile]:
    """Prints and returns what `fn(*args, **kwargs)` runs on oneAPI devices, the slowest first.

    `fn` is called as it is, so pass a jitted function to see what `jax.jit` makes of it. It is
    called up to 20 times and each kernel's best time is kept, but only once if it donates an
    argument. Compilation is not counted, and work that other threads start meanwhile is.
    """
    if not callable(fn):
        raise TypeError(f"jaxe.profile takes a function and its arguments, not {type(fn).__name__}")
    arrays = [leaf for leaf in jax.tree.leaves((args, kwargs)) if isinstance(leaf, jax.Array)]
    if any(isinstance(array, jax.core.Tracer) for array in arrays):
        raise TypeError("jaxe.profile cannot run inside jit, grad or another transformation")
    jax.block_until_ready(arrays)
    kernels = _summarise(_record_best(lambda: fn(*args, **kwargs), arrays))
    if kernels:
        print(_table(kernels))
    else:
        print(f"Nothing ran on a oneAPI device. JAX's default backend is {jax.default_backend()}.")
    return kernels
