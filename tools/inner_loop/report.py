"""The text of one kernel's counts, and the table of all results."""

import itertools
from typing import NamedTuple

from tools.inner_loop.cases import CASES
from tools.inner_loop.cost_model import UNITS, Bound


class Result(NamedTuple):
    cell: str
    passes: bool


def counts(bound: Bound) -> str:
    kernel, trip = bound.kernel, bound.trip

    def listed(names: list[str]) -> str:
        sizes = {name: trip[f"{name} bytes"] for name in names}
        return ", ".join(f"{trip[n]} {n}" + (f" ({b} B)" if b else "") for n, b in sizes.items())

    sends = map(" ".join, itertools.product(("global", "local"), ("load", "store")))
    fences = sorted(name for name in trip if name.startswith("fence") and " " not in name)
    lines = [
        f"SIMD{kernel.simd}, {kernel.registers} registers, {bound.trips} trips; in each:",
        listed(["dpas", "mad", "other ALU", "mov", "control"]),
        listed([*sends, "prefetch"]),
        listed(["barrier", *fences, "waits"]),
        "clocks: " + ", ".join(f"{unit} {trip[f'{unit} clocks']:.0f}" for unit in UNITS),
        "each allows: " + ", ".join(f"{k} {min(v, 1):.0%}" for k, v in bound.allowed.items()),
        f"at most {bound.share:.1%} of the peak {bound.roof}, limited by: {bound.limit}",
    ]
    return "\n".join(f"  {line}" for line in lines)


def cell(bound: Bound) -> str:
    return f"{min(bound.share, 1):.0%}" + (" of bandwidth" if bound.roof == "bandwidth" else "")


def table(floors: dict[str, float | None], results: dict[str, dict[str, Result]]) -> str:
    """Markdown, with a row for each case and a column for each GPU."""
    head = ["Case", "Type", "Shape", "Floor", *(f"`{gpu}`" for gpu in results)]
    rows = [
        [
            f"`{name}`",
            CASES[name].work.arithmetic,
            CASES[name].about,
            "none" if floor is None else f"{floor:.0%}",
            *(column[name].cell for column in results.values()),
        ]
        for name, floor in floors.items()
    ]
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])
