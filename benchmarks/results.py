"""What one run of the benchmark measured, and its tables."""

import dataclasses
import json
import statistics
from pathlib import Path
from typing import NamedTuple, Self


class Pair(NamedTuple):
    """Seconds or bytes: ours, and what they are compared with."""

    ours: float
    peer: float

    @property
    def cost(self) -> float:
        return self.ours / self.peer

    @property
    def speedup(self) -> float:
        return self.peer / self.ours


class Program(NamedTuple):
    run: Pair
    cold_compile: Pair
    warm_compile: Pair
    memory: Pair


@dataclasses.dataclass
class Results:
    machine: str
    workloads: dict[str, Program] = dataclasses.field(default_factory=dict)
    extras: dict[str, Program] = dataclasses.field(default_factory=dict)
    latencies: dict[str, Pair] = dataclasses.field(default_factory=dict)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)
    peer: str = "XLA:CPU"

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(vars(self), indent=1))

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_text())
        for group in ("workloads", "extras"):
            saved[group] = {n: Program(*(Pair(*p) for p in v)) for n, v in saved[group].items()}
        saved["latencies"] = {name: Pair(*pair) for name, pair in saved["latencies"].items()}
        return cls(**saved)

    def mean_speedup(self) -> float:
        return statistics.geometric_mean(each.run.speedup for each in self.workloads.values())


LATENCIES = {
    "tiny_call": "Calling a tiny jitted function and waiting",
    "ffi_call": "A no-op FFI call inside a counted loop",
    "python_callback": "A `pure_callback` inside a counted loop",
    "first_eager_call": "The first eager call of an op on a new shape",
    "ten_times_the_layers": "Compiling ten times the layers, over our own time",
}

Row = tuple[str, ...]


def _duration(seconds: float) -> str:
    units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
    unit, name = next((each for each in units if seconds >= 0.9995 * each[0]), units[-1])
    return f"{seconds / unit:.3g} {name}"


def _speed_row(what: str, speedup: float) -> Row:
    return what, f"{speedup:.2f}x as fast"


def _cost_row(what: str, cost: float) -> Row:
    return what, f"{cost:.2f}x as much"


def summary_rows(results: Results) -> list[Row]:
    rows: list[Row] = [("What", "Measured")]
    if programs := results.workloads:
        slowest = min(programs, key=lambda name: programs[name].run.speedup)
        largest = max(programs, key=lambda name: programs[name].memory.cost)
        cold = statistics.geometric_mean(each.cold_compile.cost for each in programs.values())
        warm = statistics.geometric_mean(each.warm_compile.cost for each in programs.values())
        rows += [
            _speed_row(f"The {len(programs)} workloads, geometric mean", results.mean_speedup()),
            _speed_row(f"The slowest workload, {slowest}", programs[slowest].run.speedup),
            _cost_row("Compile plus first call, empty cache", cold),
            _cost_row("The same in a new process, warm cache", warm),
            _cost_row(f"Peak memory at its worst, {largest}", programs[largest].memory.cost),
        ]
    for name, pair in results.latencies.items():
        times = f"{_duration(pair.ours)} against {_duration(pair.peer)}"
        rows.append(_cost_row(f"{LATENCIES[name]} ({times})", pair.cost))
    rows += [(name, f"**failed**: {why}") for name, why in results.failures.items()]
    return rows


def program_rows(results: Results) -> list[Row]:
    head = ("Program", "jaxe", results.peer, "Speed-up", "Cold compile", "Warm compile", "Memory")
    return [head] + [
        (
            name,
            *map(_duration, each.run),
            f"{each.run.speedup:.2f}x",
            *(f"{pair.cost:.2f}x" for pair in (each.cold_compile, each.warm_compile, each.memory)),
        )
        for name, each in (results.workloads | results.extras).items()
    ]


def _table(rows: list[Row]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], tuple("-" * width for width in widths), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def markdown(results: Results) -> str:
    tables = [rows for rows in (summary_rows(results), program_rows(results)) if rows[1:]]
    return "\n\n".join([results.machine, *map(_table, tables)]) + "\n"
