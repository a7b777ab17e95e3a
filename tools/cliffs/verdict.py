"""A program's verdict and times as an outcome that a journal can hold, and a run's summary."""

import json
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from tools.cliffs.timing import COMPILE_CLIFF, COMPILE_FACTOR, RUN_CLIFF, Times
from tools.outcome import Outcome, Status

WRONG = "wrong"
FAILURE = "failure"
MAX_CLIFF_SHARE = 0.01
TIMES_PREFIX = "times: "


def judge(fault: str | None, times: Times) -> Outcome:
    """A cliff is a failed outcome too, so that `--retry` times it again."""
    cause = fault or " and ".join(times.cliffs)
    lines = [cause, times.describe(), TIMES_PREFIX + json.dumps(times._asdict())]
    return Outcome(Status.FAILED if cause else Status.PASSED, "\n".join(filter(None, lines)))


def times_of(outcome: Outcome) -> Times | None:
    line = outcome.detail.rpartition("\n")[2]
    if not line.startswith(TIMES_PREFIX):
        return None
    return Times(**json.loads(line.removeprefix(TIMES_PREFIX)))


def findings(outcome: Outcome) -> list[str]:
    """The kinds of trouble in an outcome, the worst first."""
    if times := times_of(outcome):
        return [WRONG] * outcome.detail.startswith(WRONG) + times.cliffs
    return [] if outcome.status is Status.SKIPPED else [FAILURE]


class Summary(NamedTuple):
    text: str
    is_clean: bool


def summary(outcomes: Mapping[str, Outcome]) -> Summary:
    found = {seed: findings(outcome) for seed, outcome in outcomes.items()}
    seeds = {
        kind: [seed for seed in found if kind in found[seed]]
        for kind in (WRONG, FAILURE, RUN_CLIFF, COMPILE_CLIFF)
    }
    timed = {seed: kept for seed in outcomes if (kept := times_of(outcomes[seed]))}
    seeds[RUN_CLIFF].sort(key=lambda seed: -timed[seed].run_ratio)
    seeds[COMPILE_CLIFF].sort(key=lambda seed: -timed[seed].compile_ratio)
    seeds["skipped"] = [seed for seed in outcomes if outcomes[seed].status is Status.SKIPPED]
    lines = []
    for kind in seeds:
        for seed in seeds[kind]:
            is_cliff = kind in (RUN_CLIFF, COMPILE_CLIFF)
            detail = timed[seed].describe() if is_cliff else outcomes[seed].detail
            lines.append(f"{kind:13} {seed:>7}  {': '.join(detail.splitlines()[:2])[:160]}")
    counts = ", ".join(f"{kind}: {len(seeds[kind])}" for kind in seeds)
    lines.append(f"programs: {len(outcomes)}, {counts}")
    if not timed:
        return Summary("\n".join(lines), is_clean=False)
    times = timed.values()
    share = sum(bool(each.cliffs) for each in times) / len(times)
    speed_up = 1 / statistics.geometric_mean(each.run_ratio for each in times)
    compile_ratio = statistics.geometric_mean(each.compile_ratio for each in times)
    slow_compiles = sum(each.compile_ratio > COMPILE_FACTOR for each in times)
    lines += [
        f"cliffs: {share:.2%} of the {len(times)} timed; should be under {MAX_CLIFF_SHARE:.0%}",
        f"geometric means: {speed_up:.2f}x XLA:CPU's speed, {compile_ratio:.2f}x its compile time",
        f"compiles over {COMPILE_FACTOR}x XLA:CPU's, with no allowance: {slow_compiles}",
    ]
    is_right = not seeds[WRONG] and not seeds[FAILURE]
    return Summary("\n".join(lines), is_right and share < MAX_CLIFF_SHARE)
