"""Narrows a finding down: to the steps that cause it, and to the sizes at which it shows."""

import math
from collections.abc import Callable, Iterator, Mapping

from tools.cliffs.builder import EDGES
from tools.cliffs.program import Program
from tools.cliffs.verdict import WRONG, findings, times_of
from tools.fuzz.shrink import shrink
from tools.outcome import Outcome, Status

SWEPT_SIDES = 4

Check = Callable[[Program], Outcome]


def worst_first(outcomes: Mapping[str, Outcome]) -> list[str]:
    """The seeds with findings: faults, and then cliffs from the slowest run down."""

    def badness(seed: str) -> float:
        times = times_of(outcomes[seed])
        return times.run_ratio if times and WRONG not in findings(outcomes[seed]) else math.inf

    return sorted(
        (seed for seed in outcomes if findings(outcomes[seed])), key=badness, reverse=True
    )


def shrunk(program: Program, outcome: Outcome, check: Check) -> tuple[Program, Outcome]:
    """A program that no cut leaves with the worst of the outcome's findings, and its outcome."""
    outcomes = {program.source(): outcome}

    def is_alike(candidate: Program) -> bool:
        if not candidate.main.steps:  # it would time a call and nothing else
            return False
        new = outcomes[candidate.source()] = check(candidate)
        return new.status is outcome.status and findings(outcome)[0] in findings(new)

    if outcome.status is not Status.TIMED_OUT:  # each try would cost the whole time limit
        program = shrink(program, is_alike)
    return program, outcomes[program.source()]


def neighbours(side: int) -> list[int]:
    """The sides next to this one, and the nearest edges that are well below and above it."""
    below = [edge for edge in EDGES if edge <= side * 0.75][-1:]
    above = [edge for edge in EDGES if edge >= side * 1.5][:1]
    return sorted({*below, side - 1, side + 1, *above} - {0})


def sweep(program: Program, check: Check) -> Iterator[str]:
    """A table of times, with one side of the inputs moved in each row."""
    largest_first = sorted(program.inputs, key=lambda x: -x.size)
    sides = dict.fromkeys(side for x in largest_first for side in x.shape if side > 1)
    for side in list(sides)[:SWEPT_SIDES]:
        for new in neighbours(side):
            outcome = check(program.resized(side, new))
            if outcome.status is not Status.SKIPPED:  # else the sides no longer fit together
                times = times_of(outcome)
                figures = times.describe() if times else outcome.cause
                yield f"{side:7} -> {new:<7} {figures}  {', '.join(findings(outcome))}".rstrip()
