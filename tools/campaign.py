"""What the long runs share: their options, and a journal that lets a run go on after a stop."""

import argparse
import contextlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path

from tqdm import tqdm

from tools.outcome import Outcome, Status
from tools.worker import ROOT, Worker

REFERENCE_PLATFORM = "cpu"


class Journal:
    """Outcomes by case name, in a file of JSON lines that grows as cases finish."""

    def __init__(self, path: Path, *, resume: bool = True, retry: bool = False) -> None:
        self._path = path
        self._outcomes: dict[str, Outcome] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = path.read_text().splitlines() if (resume or retry) and path.exists() else []
        path.write_text("")
        for line in lines:
            with contextlib.suppress(ValueError):  # a stop can cut a line short
                name, status, detail = json.loads(line)
                if status == Status.PASSED or not retry:
                    self._record(name, Outcome(Status(status), detail))

    def complete(self, names: Iterable[str], run: Callable[[str], Outcome]) -> dict[str, Outcome]:
        """The outcomes of the named cases, running those that the journal lacks."""
        names = list(names)
        missing = [name for name in names if name not in self._outcomes]
        for name in tqdm(missing, self._path.stem, leave=False, unit="case", disable=None):
            self._record(name, run(name))
        return {name: self._outcomes[name] for name in names}

    def _record(self, name: str, outcome: Outcome) -> None:
        self._outcomes[name] = outcome
        with self._path.open("a") as file:
            print(json.dumps([name, *outcome]), file=file)


def argument_parser(tool: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m tools.{tool}", description=description)
    parser.add_argument("--platform", default="oneapi", help="the backend under test")
    parser.add_argument("--timeout", type=float, default=120, help="seconds that a case may take")
    parser.add_argument("--resume", action="store_true", help="keep the last run's outcomes")
    parser.add_argument("--retry", action="store_true", help="keep only the last run's passes")
    parser.add_argument(
        "--state",
        type=lambda text: Path(text).resolve(),
        default=ROOT / "build" / tool,
        help="folder for the journals, which hold each failure in full (default: %(default)s)",
    )
    return parser


def journal_under_test(options: argparse.Namespace, folder: Path, name: str) -> Journal:
    path = folder / options.platform / f"{name}.jsonl"
    return Journal(path, resume=options.resume, retry=options.retry)


def reference_journal(folder: Path, name: str) -> Journal:
    """XLA:CPU's outcomes. They are always kept, so `folder` must name all that they depend on."""
    return Journal(folder / "reference" / f"{name}.jsonl")


def jax_worker(platform: str, timeout: float, **environment: str) -> Worker:
    """A worker whose default backend is `platform`, with XLA:CPU beside it."""
    platforms = ",".join(dict.fromkeys([platform, REFERENCE_PLATFORM]))
    return Worker({"JAX_PLATFORMS": platforms, **environment}, timeout)
