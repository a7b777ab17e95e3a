"""What became of a case, and summaries of many cases."""

import enum
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

CAUSE_LENGTH = 140
EXAMPLES_PER_CAUSE = 3
NUMBERS = re.compile(r"\b[0-9][0-9.,e+-]*")  # but not the 32 of float32


class Status(enum.StrEnum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"


class Outcome(NamedTuple):
    status: Status
    detail: str = ""  # its first line gives the cause

    @property
    def passed(self) -> bool:
        return self.status is Status.PASSED

    @property
    def cause(self) -> str:
        """The first line without its numbers, so that like failures have equal causes."""
        line = NUMBERS.sub("#", self.detail.partition("\n")[0])
        return f"{self.status}: {line[:CAUSE_LENGTH]}"


PASSED = Outcome(Status.PASSED)


def summarize(outcomes: Mapping[str, Outcome]) -> str:
    """The cases that did not pass, grouped by cause, and then the counts."""
    by_cause = defaultdict(list)
    for name, outcome in outcomes.items():
        if not outcome.passed:
            by_cause[outcome.cause].append(name)
    lines = []
    for cause, names in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        lines.append(f"{len(names):5} {cause}")
        lines += [f"        {name}" for name in names[:EXAMPLES_PER_CAUSE]]
    counts = Counter(outcome.status for outcome in outcomes.values())
    return "\n".join([*lines, describe_counts(counts)])


def describe_counts(counts: Counter[Status]) -> str:
    totals = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    return f"{counts.total()} cases: {totals or 'none ran'}"
