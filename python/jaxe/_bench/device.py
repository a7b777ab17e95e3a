"""Opens and describes a device, and runs a row on it. Only a worker process calls these."""

import dataclasses
import gc
import os
from typing import Any, NamedTuple

import jax

from jaxe._bench.row import Result, Table

CPU = "cpu"  # the architecture of the CPU device, unless it emulates a GPU

_PEAK_TYPES = ("f64", "f32", "tf32", "bf16", "f16", "s8")


class Place(NamedTuple):
    platform: str
    number: int


@dataclasses.dataclass
class Description:
    name: str
    vendor: str
    architecture: str
    cores: int | None
    clock_mhz: int | None
    memory_bytes: int | None
    memory_to_use: int
    version: str
    nominal_peaks: dict[str, float]


def _memory_limit(device: Any) -> int | None:
    return (device.memory_stats() or {}).get("bytes_limit")


def memory_to_use(device: Any) -> int:
    """A row's share. The host holds its arrays too, several times, and may share their memory."""
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min((_memory_limit(device) or host) // 4, host // 12)


def _describe(device: Any) -> Description:
    peaks = {dtype: getattr(device, f"peak_ops_{dtype}", 0) for dtype in _PEAK_TYPES}
    return Description(
        name=device.device_kind,
        vendor=getattr(device, "device_vendor", ""),
        architecture=getattr(device, "architecture", ""),
        cores=getattr(device, "core_count", None),
        clock_mhz=getattr(device, "clock_mhz", None),
        memory_bytes=_memory_limit(device),
        memory_to_use=memory_to_use(device),
        version=device.client.platform_version.splitlines()[-1],
        nominal_peaks={dtype: float(rate) for dtype, rate in peaks.items() if rate},
    )


def describe_all(platform: str) -> list[Description]:
    return [_describe(device) for device in jax.devices(platform)]


def run_row(table: Table, name: str, size: int, place: Place, seconds: float) -> Result:
    device = jax.devices(place.platform)[place.number]
    try:
        return table()[name].task(size).run(device, seconds)
    except jax.errors.JaxRuntimeError as error:
        if str(error).startswith("UNIMPLEMENTED") and "float64" in str(error):
            return Result("skipped", "the device has no float64")
        raise
    finally:
        gc.collect()  # the next row needs the memory
