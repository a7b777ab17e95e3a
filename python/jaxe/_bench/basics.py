"""The rows that time the device itself: its peaks, its copies and its launches."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxe import _profile
from jaxe._bench import values
from jaxe._bench.device import memory_to_use
from jaxe._bench.programs import clocked, median_time, timed
from jaxe._bench.row import PEAKS, Result, Row, Run, Task, Work, unsized

PEAK_FLOPS, PEAK_BANDWIDTH = "peak_f32", "peak_bandwidth"

_MEBIBYTES = (1, 4, 16, 64, 256)
_PEAK_MEBIBYTES = 128
_QUEUED_CALLS = 100

# It makes one copy, and gives the seconds that this took, and the copy.
_Sample = Callable[[], tuple[float, Any]]


def _words(mebibytes: int) -> values.Input:
    return values.whole(1 << 30, mebibytes << 18)


def _on_device(mebibytes: int) -> Task:
    moved = 2 * (mebibytes << 20)
    run = timed(lambda x: x + 1, _words(mebibytes), reference=lambda x: x + 1)
    return Task(run, Work(f"{mebibytes} MiB", bytes=moved, memory=moved))


def _peak_flops(device: Any, _: float) -> Result:
    return Result(rate=_profile.peak_flops(device))


def _peak_bandwidth(device: Any, seconds: float) -> Result:
    """No one kernel suits every device, so this is the better of a probe and a plain copy."""
    mebibytes = max(min(_PEAK_MEBIBYTES, memory_to_use(device) >> 21), 1)
    copy = _on_device(mebibytes)
    result = copy.run(device, seconds)
    assert result.seconds
    rate = max(_profile.peak_bandwidth(device), copy.work.bytes / result.seconds)
    return dataclasses.replace(result, seconds=None, rate=rate)


def _upload(array: np.ndarray, device: Any) -> _Sample:
    return lambda: clocked(lambda: jax.device_put(array, device, may_alias=False))


def _download(array: np.ndarray, device: Any) -> _Sample:
    def sample() -> tuple[float, Any]:
        source = jax.block_until_ready(jax.device_put(array, device))  # JAX downloads each once
        seconds, on_host = clocked(lambda: np.asarray(source))
        is_view = on_host.ctypes.data == source.unsafe_buffer_pointer()
        return clocked(on_host.copy) if is_view else (seconds, on_host)

    return sample


def _to_neighbour(array: np.ndarray, device: Any) -> _Sample:
    other = next(each for each in device.client.local_devices() if each != device)
    source = jax.block_until_ready(jax.device_put(array, device))
    return lambda: clocked(lambda: jax.device_put(source, other, may_alias=False))


def _transfer(copy: Callable[[np.ndarray, Any], _Sample], devices: int = 1) -> Row:
    def task(mebibytes: int) -> Task:
        def run(device: Any, seconds: float) -> Result:
            if len(device.client.local_devices()) < devices:
                return Result("skipped", "there is one device")
            [array] = values.make_all([_words(mebibytes)])
            sample = copy(array, device)
            sample()
            taken, last = median_time(sample, seconds)
            return dataclasses.replace(values.compare(last, array), seconds=taken)

        size = mebibytes << 20
        return Task(run, Work(f"{mebibytes} MiB", bytes=size, memory=2 * size, leaves_device=True))

    return Row("copies", task, _MEBIBYTES)


def _latency(calls: int, through_host: bool = False) -> Run:
    """The time of a call that adds 1 to eight numbers, with one wait for each `calls` of them."""

    def run(device: Any, seconds: float) -> Result:
        increment = jax.jit(lambda x: x + 1)
        numbers = np.arange(8, dtype=np.int32)
        on_device = jax.device_put(numbers, device)

        def chain() -> Any:
            x = jax.device_put(numbers, device) if through_host else on_device
            for _ in range(calls):
                x = increment(x)
            return np.asarray(x) if through_host else x

        clocked(chain)
        taken, last = median_time(lambda: clocked(chain), seconds)
        return dataclasses.replace(values.compare(last, numbers + calls), seconds=taken / calls)

    return run


def rows() -> dict[str, Row]:
    return {
        PEAK_FLOPS: unsized(PEAKS, _peak_flops, Work("multiply-adds", operations=1, dtype="f32")),
        PEAK_BANDWIDTH: unsized(PEAKS, _peak_bandwidth, Work("reads or copies", bytes=1)),
        "copy_on_device": Row("copies", _on_device, _MEBIBYTES),
        "copy_to_device": _transfer(_upload),
        "copy_to_host": _transfer(_download),
        "copy_between_devices": _transfer(_to_neighbour, devices=2),
        "launch_and_wait": unsized("latency", _latency(1), Work("1 call")),
        "launch_queued": unsized(
            "latency", _latency(_QUEUED_CALLS), Work(f"1 of {_QUEUED_CALLS} calls")
        ),
        "launch_round_trip": unsized(
            "latency", _latency(1, through_host=True), Work("put, call, get")
        ),
    }
