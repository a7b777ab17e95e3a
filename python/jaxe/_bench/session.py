"""Runs the rows in worker processes within the time budget, and fills in the report."""

import contextlib
import os
import time
from collections.abc import Callable

from jaxe import _doctor
from jaxe._bench import device, sizes
from jaxe._bench.basics import PEAK_BANDWIDTH, PEAK_FLOPS
from jaxe._bench.device import CPU, Description, Place
from jaxe._bench.report import FAULTS, Entry, Peak, Peer, PeerEntry, Report
from jaxe._bench.row import CHECKS, PEAKS, Result, Row, Table, Work
from jaxe._jax import PLATFORM
from jaxe._worker import CallError, Worker

# Checks that have not begun when this share of the budget is spent wait until after the timings.
_SHARE_OF_CHECKS = 0.7
_SPARE_SLOTS = 3  # for rows that overrun theirs, as when the other backend is slow
_TIMING_SECONDS = 0.5
_TIMINGS_PER_SLOT = 10
# A call this short shows mostly the cost of a launch.
_TOO_SHORT_SECONDS = 1e-3
# However short a row's timeout is, a process has this long to load JAX and the drivers.
_START_SECONDS = 60
# JAX's own backends, by the start of the vendor's name in OpenCL.
_GPU_BACKENDS = {"NVIDIA": "cuda", "Advanced Micro Devices": "rocm"}


class NoSuchDeviceError(Exception):
    pass


def _environment(platform: str) -> dict[str, str]:
    """XLA:CPU is the reference. JAX's options are left out, as they would change the programs."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    variables["JAX_PLATFORMS"] = ",".join(dict.fromkeys([platform, "cpu"]))
    if platform in _GPU_BACKENDS.values():
        # Otherwise it takes most of the card's memory, and multiplies float32 as tf32.
        variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        variables["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    return variables


def peer_backend(ours: Description) -> str | None:
    if ours.architecture == CPU:
        return "cpu"
    return next((b for name, b in _GPU_BACKENDS.items() if ours.vendor.startswith(name)), None)


def peak_for(work: Work, nominal: dict[str, float], measured: dict[str, float]) -> Peak | None:
    """`measured` has the rates of the peaks' rows."""
    if work.operations and work.dtype in nominal:
        return Peak("nominal", work.dtype, nominal[work.dtype], is_own=True)
    if work.operations and PEAK_FLOPS in measured:
        return Peak("measured", "f32", measured[PEAK_FLOPS], is_own=work.dtype == "f32")
    if work.bytes and not work.leaves_device and PEAK_BANDWIDTH in measured:
        return Peak("measured", "bandwidth", measured[PEAK_BANDWIDTH], is_own=True)
    return None


class Session(contextlib.ExitStack):
    def __init__(self, report: Report, table: Table, timeout: float) -> None:
        super().__init__()
        self._report = report
        self._table = table
        self._rows = table()
        self._timeout = timeout
        self._start = time.monotonic()
        self._lost_seconds = 0.0
        self._measured_peaks: dict[str, float] = {}
        self._ours = self._worker(PLATFORM), Place(PLATFORM, report.device_number)
        self._peer: tuple[Worker, Place] | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def open_device(self) -> None:
        """Leaves the report without a device if there is none."""
        report = self._report
        self._survey()
        worker, place = self._ours
        try:
            devices = self._open(worker, PLATFORM)
        except CallError as error:
            cause = str(error).partition("\n  File ")[0] if error.fault == "failed" else error
            report.problem = f"{worker.printed}{cause}"
            return
        if place.number >= len(devices):
            listed = ", ".join(f"{number} ({each.name})" for number, each in enumerate(devices))
            raise NoSuchDeviceError(f"there is no device {place.number}, only {listed}")
        report.problem = worker.printed
        report.device, report.device_count = devices[place.number], len(devices)
        report.emulated = bool(os.environ.get("JAXE_TARGET", "").strip())
        if any(entry.section not in (CHECKS, PEAKS) for entry in report.rows):
            self._open_peer(report.device)

    def run(self, starting: Callable[[Entry], None], finished: Callable[[Entry], None]) -> None:
        checks = [entry for entry in self._report.rows if entry.section == CHECKS]
        timed = [entry for entry in self._report.rows if entry.section != CHECKS]
        kept_for_timing = (1 - _SHARE_OF_CHECKS) * self._report.budget_seconds
        while (checks or timed) and (left := self._seconds_left()) > 0:
            slot = left / (len(timed) + _SPARE_SLOTS)
            is_checking = checks and (not timed or left > kept_for_timing)
            entry = (checks if is_checking else timed).pop(0)
            starting(entry)
            self._run_row(entry, slot)
            finished(entry)

    def _seconds_left(self) -> float:
        """Faults do not take the other rows' time, until they have doubled the budget."""
        budget = self._report.budget_seconds
        return budget + min(self._lost_seconds, budget) - self.elapsed()

    def _worker(self, platform: str) -> Worker:
        return self.enter_context(
            Worker(_environment(platform), max(self._timeout, _START_SECONDS))
        )

    def _open(self, worker: Worker, platform: str) -> list[Description]:
        worker.timeout = max(self._timeout, _START_SECONDS)
        devices = worker.call(device.describe_all, platform)
        worker.timeout = self._timeout
        return devices

    def _survey(self) -> None:
        """In a process of its own, since it loads every vendor's driver."""
        with self._worker(PLATFORM) as worker:
            try:
                findings, self._report.advice = worker.call(_doctor.drivers_and_advice)
                self._report.drivers = [f"{each.driver}: {each.text}" for each in findings]
            except CallError as error:
                self._lost_seconds = self.elapsed()
                self._report.drivers = [f"Listing them {error.fault}: {error}"]

    def _open_peer(self, ours: Description) -> None:
        report, backend = self._report, peer_backend(ours)
        if backend is None:
            report.no_peer = "JAX has no backend of its own for this device."
            return
        worker = self._worker(backend)
        try:
            devices = self._open(worker, backend)
        except CallError as error:
            worker.stop()
            report.no_peer = f"JAX's backend {backend} does not start: {str(error).splitlines()[0]}"
            return
        # The two may number the cards differently.
        numbers = sorted(
            range(len(devices)),
            key=lambda n: (devices[n].name != ours.name, n != report.device_number),
        )
        self._peer = worker, Place(backend, numbers[0])
        report.peer = Peer(backend, devices[numbers[0]].name, devices[numbers[0]].version)

    def _call(self, side: tuple[Worker, Place], name: str, size: int, slot: float) -> Result:
        worker, place = side
        began = self.elapsed()
        seconds = min(_TIMING_SECONDS, slot / _TIMINGS_PER_SLOT)
        try:
            if not worker.is_running:
                self._open(worker, place.platform)
            result = worker.call(device.run_row, self._table, name, size, place, seconds)
        except CallError as error:
            result = Result(error.fault, str(error))
        if result.status in FAULTS:
            worker.stop()  # the GPU may be lost, or its memory overwritten
            self._lost_seconds += self.elapsed() - began
        return result

    def _first_size(self, row: Row, allowance: sizes.Allowance) -> int:
        # An emulated instruction can be a thousand times slower than the CPU's peak.
        measured = {} if self._report.emulated else self._measured_peaks
        work = row.task(row.sizes[0]).work
        peak = peak_for(work._replace(leaves_device=False), {}, measured)
        # So can a GPU's float64.
        return sizes.first_size(row, allowance, peak.rate if peak and work.dtype != "f64" else None)

    def _run_row(self, entry: Entry, slot: float) -> None:
        assert self._report.device
        row = self._rows[entry.row]
        allowance = sizes.Allowance(slot, self._report.device.memory_to_use)
        size, end = self._first_size(row, allowance), self.elapsed() + slot
        while True:
            began = self.elapsed()
            result = self._call(self._ours, entry.row, size, slot)
            self._record(entry, row.task(size).work, result)
            if result.status != "ok" or result.seconds is None:
                return
            larger = sizes.next_size(row, allowance, size, result.seconds)
            says_nothing = size == row.sizes[0] and result.seconds < _TOO_SHORT_SECONDS
            has_time = self.elapsed() + (self.elapsed() - began) < end
            if larger == size or not (has_time or says_nothing) or self._seconds_left() <= 0:
                break
            size = larger
        if self._peer:
            theirs = self._call(self._peer, entry.row, size, slot)
            entry.peer = PeerEntry(theirs.status, theirs.seconds, theirs.detail)

    def _record(self, entry: Entry, work: Work, result: Result) -> None:
        assert self._report.device
        entry.status, entry.detail, entry.size = result.status, result.detail, work.label
        entry.printed += self._ours[0].printed
        entry.compile_seconds, entry.error = result.compile_seconds, result.error
        entry.figures = result.figures
        entry.seconds = entry.rate = entry.peak = None
        if result.status != "ok":
            return  # the speed of a wrong answer means nothing
        entry.seconds = result.seconds
        if amount := work.operations or work.bytes:
            entry.rate = amount / result.seconds if result.seconds else result.rate
            entry.unit = "op/s" if work.operations else "B/s"
            entry.peak = peak_for(work, self._report.device.nominal_peaks, self._measured_peaks)
        if entry.section == PEAKS and entry.rate:
            self._measured_peaks[entry.row] = entry.rate
