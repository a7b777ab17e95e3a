"""The report as data, and its JSON file. docs/bench.md describes the fields."""

import contextlib
import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from jaxe._bench import privacy
from jaxe._bench.device import Description

FORMAT = 1
FAULTS = ("wrong", "failed", "crashed", "timed out")
NOT_RUN = "not run"

# All other texts may quote the machine. These do not, and a host called "pvc" must not spoil them.
_OWN_WORDS = {
    *("date", "ending", "running", "architecture", "backend"),
    *("row", "section", "status", "size", "unit", "kind", "of", "figures"),
}


@dataclasses.dataclass
class Peak:
    kind: str  # "nominal" or "measured"
    of: str  # an element type, or "bandwidth"
    rate: float
    is_own: bool  # if not, the row's own is unknown, and this one is only a scale


@dataclasses.dataclass
class PeerEntry:
    status: str
    seconds: float | None
    detail: str


@dataclasses.dataclass
class Entry:
    row: str
    section: str
    status: str = NOT_RUN
    detail: str = ""
    printed: str = ""
    size: str = ""
    seconds: float | None = None
    rate: float | None = None
    unit: str = ""
    peak: Peak | None = None
    peer: PeerEntry | None = None
    compile_seconds: float | None = None
    error: float | None = None
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Peer:
    backend: str
    name: str
    version: str


@dataclasses.dataclass
class Report:
    date: str
    budget_seconds: float
    system: list[str]
    settings: dict[str, str]
    rows: list[Entry]
    seconds: float = 0
    ending: str = "unfinished"  # or "finished", "interrupted", "no device"
    running: str = ""  # the row that had begun, should the machine freeze
    problem: str = ""  # why there is no device, or what was printed as it was opened
    drivers: list[str] = dataclasses.field(default_factory=list)
    advice: list[str] = dataclasses.field(default_factory=list)
    device: Description | None = None
    device_number: int = 0
    device_count: int = 0
    emulated: bool = False
    peer: Peer | None = None
    no_peer: str = ""


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: each if key in _OWN_WORDS else _scrubbed(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_scrubbed(each) for each in value]
    return privacy.scrub(value) if isinstance(value, str) and value else value


def public_data(report: Report) -> dict[str, Any]:
    """All that is printed or saved comes from this."""
    settings = {name: privacy.scrub_setting(name, each) for name, each in report.settings.items()}
    return {"format": FORMAT, **_scrubbed(dataclasses.asdict(report)), "settings": settings}


def claim_file(chosen: Path | None) -> Path:
    """Creates the file, which must be new. Without a choice, it is the first free default."""
    if chosen:
        chosen.touch(exist_ok=False)
        return chosen
    path, number = Path("jaxe-bench.json"), 1
    while True:
        with contextlib.suppress(FileExistsError):
            return claim_file(path)
        number += 1
        path = Path(f"jaxe-bench-{number}.json")


def save(report: Report, path: Path) -> None:
    """The file is whole and on the disk at all times, since a GPU can freeze the machine."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w") as file:
            print(json.dumps(public_data(report), indent=1), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
