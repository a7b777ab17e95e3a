"""The list of JAX's tests that are known to fail, each with its reason."""

import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from tools.outcome import Outcome

DEFAULT_PATH = Path(__file__).with_suffix(".toml")


class KnownFailures:
    def __init__(self, path: Path) -> None:
        self._reasons: dict[str, dict[str, str]] = tomllib.loads(path.read_text())
        for file, reasons in self._reasons.items():
            if not isinstance(reasons, dict):
                raise ValueError(f"{path}: {file} must stand in the table of its test file")
            for pattern, reason in reasons.items():
                if not isinstance(reason, str) or not reason.strip():
                    raise ValueError(f"{path}: {pattern} needs quotes around it and a reason")

    def among(self, file: str, outcomes: Mapping[str, Outcome]) -> set[str]:
        patterns = self._reasons.get(file, {})
        return {name for name in outcomes if any(fnmatchcase(name, p) for p in patterns)}
