"""Times two executables side by side, and says which times are cliffs."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

RUN_FACTOR = 2
COMPILE_FACTOR = 3
COMPILE_ALLOWANCE_S = 1
RUN_CLIFF = "run cliff"
COMPILE_CLIFF = "compile cliff"

SUSPECT_FACTOR = 1.5
ROUNDS_S = (0.008, 0.02, 0.05, 0.05, 0.1)  # for each side; all but the first only for a suspect
SETTLE_S = 0.005  # for the other side's threads to stop spinning


class Times(NamedTuple):
    """In seconds."""

    run: float
    reference_run: float
    compile: float
    reference_compile: float

    @property
    def run_ratio(self) -> float:
        return self.run / self.reference_run

    @property
    def compile_ratio(self) -> float:
        return self.compile / self.reference_compile

    @property
    def cliffs(self) -> list[str]:
        slow_run = self.run_ratio > RUN_FACTOR
        slow_compile = self.compile > COMPILE_FACTOR * self.reference_compile + COMPILE_ALLOWANCE_S
        return [RUN_CLIFF] * slow_run + [COMPILE_CLIFF] * slow_compile

    def describe(self) -> str:
        return (
            f"run {self.run_ratio:5.2f}x ({self.run * 1e3:.3f} ms against "
            f"{self.reference_run * 1e3:.3f}), compile {self.compile_ratio:5.2f}x "
            f"({self.compile:.2f} s against {self.reference_compile:.2f})"
        )


def best_call(call: Callable[[], object], seconds: float) -> float:
    time.sleep(SETTLE_S)
    times: list[float] = []
    # A long call is timed well enough once.
    while sum(times) < (seconds if len(times) > 2 else 3 * seconds):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(ours: Callable[[float], float], theirs: Callable[[float], float]) -> tuple[float, float]:
    """Each side's best time. A side gives the best of its calls in a round of so many seconds."""
    mine = other = math.inf
    for seconds in ROUNDS_S:
        mine, other = min(mine, ours(seconds)), min(other, theirs(seconds))
        if mine <= SUSPECT_FACTOR * other:
            break
    return mine, other
