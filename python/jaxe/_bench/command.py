"""The command's options, its progress lines and its exit status."""

import argparse
import datetime
import fnmatch
import math
import signal
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

from jaxe import _doctor
from jaxe._bench import basics, checks, markdown, report, workloads
from jaxe._bench.device import CPU
from jaxe._bench.report import Entry, Report
from jaxe._bench.row import CHECKS, PEAKS, Row, Table
from jaxe._bench.session import NoSuchDeviceError, Session
from jaxe._profile import duration

_INTERRUPTED = 128 + signal.SIGINT
_LONGEST_SECONDS = 86_400


class UsageError(Exception):
    pass


def all_rows() -> dict[str, Row]:
    return checks.rows() | basics.rows() | workloads.rows()


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= _LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, up to a day's")
    return seconds


def _device_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a device's number, such as 0")
    return int(text)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="rows, sections or patterns such as 'dot_*'")
    add("--list", action="store_true", help="name the sections and their rows")
    add("--device", type=_device_number, default=0, metavar="N", help="of jax.devices('oneapi')")
    add("--output", type=Path, metavar="FILE", help="a new file (default: jaxe-bench.json)")
    add("--budget", type=_seconds, default=300, metavar="SECONDS", help="for all (default: 300)")
    add(
        "--timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="after which a row counts as hung (default: 60)",
    )


def _choose(rows: Mapping[str, Row], patterns: list[str]) -> list[Entry]:
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        names = [name for name, row in rows.items() if row.section == pattern]
        if not (names := names + fnmatch.filter(rows, pattern)):
            raise UsageError(f"no row or section is called {pattern!r}: --list names them")
        chosen.update(names)
    # A timed row needs the peaks, for its size and to be compared with.
    is_timing = any(rows[name].section not in (CHECKS, PEAKS) for name in chosen)
    return [
        Entry(name, row.section)
        for name, row in rows.items()
        if name in chosen or (is_timing and row.section == PEAKS)
    ]


def _list(rows: Mapping[str, Row]) -> None:
    for section in dict.fromkeys(row.section for row in rows.values()):
        names = " ".join(name for name, row in rows.items() if row.section == section)
        print(textwrap.fill(f"{section}: {names}", 100, subsequent_indent="  "))


def _tell(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _claim_file(chosen: Path | None) -> Path:
    try:
        return report.claim_file(chosen)
    except OSError as error:
        message = f"cannot create {error.filename}: {error.strerror}. Name a new file with --output"
        raise UsageError(message) from None


def _save(results: Report, path: Path) -> bool:
    """A full disk must not cost the printed report."""
    try:
        report.save(results, path)
    except OSError as error:
        _tell(f"Cannot write {path}: {error.strerror}")
        return False
    return True


def _measure(session: Session, results: Report, path: Path) -> None:
    def starting(entry: Entry) -> None:
        done = sum(each.status != report.NOT_RUN for each in results.rows)
        _tell(f"{session.elapsed():4.0f} s {done + 1:3}/{len(results.rows)} {entry.row:22}", end="")
        results.seconds, results.running = session.elapsed(), entry.row
        _save(results, path)

    def finished(entry: Entry) -> None:
        results.running = ""
        speed = markdown.rate(entry.rate, entry.unit) if entry.rate else ""
        _tell(f"{entry.status} {speed or (duration(entry.seconds) if entry.seconds else '')}")

    _tell("Looking for the device")
    session.open_device()
    if not results.device:
        results.ending = "no device"
        return
    if results.device.architecture == CPU:
        _tell("\n".join(["No GPU is in use.", *results.advice]))
    _tell(f"Using {results.device.name}. Ctrl-C stops, and reports what is done.")
    session.run(starting, finished)
    results.ending = "finished"


def run(options: argparse.Namespace, table: Table = all_rows) -> int:
    if options.list:
        _list(table())
        return 0
    results = Report(
        date=datetime.datetime.now(datetime.UTC).date().isoformat(),
        budget_seconds=options.budget,
        system=_doctor.system(),
        settings={k: v for k, v in _doctor.settings().items() if not k.startswith("JAX_")},
        rows=_choose(table(), options.rows),
        device_number=options.device,
    )
    path = _claim_file(options.output)
    # A batch system sends the second when a job's time is up. A shell's `&` ignores the first.
    handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    session = Session(results, table, options.timeout)
    try:
        with session:
            _measure(session, results, path)
    except NoSuchDeviceError as error:
        path.unlink()
        raise UsageError(error) from None
    except KeyboardInterrupt:
        results.ending = "interrupted"
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    results.seconds = session.elapsed()
    is_saved = _save(results, path)
    _tell("")
    print(markdown.render(report.public_data(results)), flush=True)
    if is_saved:
        _tell(f"\nSaved as {path}")
    if results.ending == "interrupted":
        return _INTERRUPTED
    has_faults = any(entry.status in report.FAULTS for entry in results.rows)
    return int(has_faults or not results.device or not is_saved)
