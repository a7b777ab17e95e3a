"""The report's public data as Markdown, which also reads well in a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from jaxe._bench.device import CPU
from jaxe._bench.report import FAULTS, NOT_RUN
from jaxe._bench.row import CHECKS
from jaxe._profile import duration, quantity

Data = dict[str, Any]

_LINES_OF_A_MESSAGE = 10
_LINE_LENGTH = 300
_BACKEND_NAMES = {"cpu": "XLA:CPU", "cuda": "CUDA", "rocm": "ROCm"}


def rate(value: float, unit: str) -> str:
    return quantity(value, tuple(prefix + unit for prefix in ("", "k", "M", "G", "T", "P")))


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _verbatim(lines: Sequence[str]) -> str:
    return "\n".join(["```text", *(line.replace("```", "'''") for line in lines), "```"])


def _message(text: str) -> str:
    lines = [line[:_LINE_LENGTH] for line in text.splitlines() if line.strip()]
    return _verbatim(lines[:_LINES_OF_A_MESSAGE] + ["..."] * (len(lines) > _LINES_OF_A_MESSAGE))


def _names(rows: Sequence[Data]) -> str:
    return ", ".join(f"`{row['row']}`" for row in rows)


def _summary(data: Data) -> Iterator[str]:
    device = data["device"]
    if device is None:
        yield "## jaxe bench: no device"
        was_stopped = data["ending"] == "interrupted"
        yield "The run was interrupted." if was_stopped else "**JAX has no oneapi device.**"
        return
    yield f"## jaxe bench: {device['name']}"
    if data["emulated"]:
        yield (
            f"**This is an emulation of `{device['architecture']}` on a CPU. "
            "The times and the peaks are the CPU's, and say nothing of that GPU.**"
        )
    elif device["architecture"] == CPU:
        yield "**This is the CPU device. No GPU was used.**"
    counts = Counter(row["status"] for row in data["rows"])
    totals = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    yield f"{counts.total()} rows in {data['seconds']:.0f} s: **{totals}**."
    if data["ending"] == "interrupted":
        where = f" in `{data['running']}`" if data["running"] else ""
        yield f"The run was interrupted{where}."
    elif counts[NOT_RUN]:
        yield f"The budget of {data['budget_seconds']:g} s ran out. `--budget` sets it."


def _machine(data: Data) -> Iterator[str]:
    lines = [data["date"], *data["system"]]
    if device := data["device"]:
        facts = [
            f"device {data['device_number']} of {data['device_count']}",
            device["vendor"],
            device["architecture"],
            device["cores"] and f"{device['cores']} cores",
            device["clock_mhz"] and f"{device['clock_mhz']} MHz",
            device["memory_bytes"] and f"{device['memory_bytes'] / 2**30:.3g} GiB",
        ]
        lines += [", ".join(filter(None, facts)), device["version"]]
    if (peer := data["peer"]) and peer["backend"] != "cpu":
        lines.append(f"compared with {peer['name']}, {peer['version']}")
    yield _verbatim(lines + [f"{name}={value}" for name, value in data["settings"].items()])
    if data["problem"]:
        yield _message(data["problem"])


def _checks(rows: Sequence[Data]) -> Iterator[str]:
    yield "### Values"
    for status in ("ok", *FAULTS):
        if chosen := [row for row in rows if row["status"] == status]:
            yield f"**{status}:** {_names(chosen)}"
    if measured := [row for row in rows if "ulps" in row["figures"]]:
        names = list(dict.fromkeys(name for row in measured for name in row["figures"]["ulps"]))
        table = [["Worst ulp", *names, "denormals"]]
        for row in measured:
            ulps = {
                n: "inf" if u is None else f"{u:.3g}" for n, u in row["figures"]["ulps"].items()
            }
            table.append(
                [row["row"], *(ulps.get(n, "") for n in names), row["figures"]["denormals"]]
            )
        yield _table(table)


def _against_peak(row: Data) -> str:
    if not (peak := row["peak"]):
        return ""
    share = row["rate"] / peak["rate"]
    if not peak["is_own"]:
        return f"unknown ({share:.2g}x measured {peak['of']})"
    percent = f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
    return f"{percent} of {peak['kind']} {peak['of']}"


def _against_peer(row: Data) -> list[str]:
    if not (peer := row["peer"]):
        return ["", ""]
    if peer["status"] != "ok":
        return [peer["status"], ""]
    return [duration(peer["seconds"]), f"{peer['seconds'] / row['seconds']:.2f}x"]


def _speeds(data: Data, rows: Sequence[Data]) -> Iterator[str]:
    yield "### Speed of the emulation on a CPU" if data["emulated"] else "### Speed"
    peer = data["peer"]
    table = [["Row", "Size", "Time", "Rate", "Share of peak"]]
    table[0] += [_BACKEND_NAMES[peer["backend"]], "Speed-up"] if peer else []
    for row in rows:
        time = duration(row["seconds"]) if row["seconds"] else ""
        cells = [row["row"], row["size"], time if row["status"] == "ok" else f"**{row['status']}**"]
        cells += [rate(row["rate"], row["unit"]) if row["rate"] else "", _against_peak(row)]
        table.append(cells + (_against_peer(row) if peer else []))
    yield _table(table)
    notes = ["A measured peak is the rate of the row `peak_f32` or `peak_bandwidth`."]
    if nominal := data["device"]["nominal_peaks"]:
        listed = ", ".join(f"{dtype} {rate(each, 'op/s')}" for dtype, each in nominal.items())
        notes.append(f"Nominal peaks follow from the GPU's units and clock: {listed}.")
    if any(row["peak"] and not row["peak"]["is_own"] for row in rows):
        notes.append("Where a type's own peak is unknown, that of float32 is only a scale.")
    notes.append("Arrays that fit a cache can pass 100% of the bandwidth.")
    yield "\n".join(filter(None, [*notes, data["no_peer"]]))


def _grouped(texts: Sequence[tuple[Data, str]]) -> dict[str, list[Data]]:
    """One fault often shows in many rows."""
    groups = defaultdict(list)
    for row, text in texts:
        if text.strip():
            groups[text].append(row)
    return groups


def _remarks(rows: Sequence[Data]) -> Iterator[str]:
    faults = [(row, f"{row['status']}: {row['detail']}") for row in rows if row["status"] in FAULTS]
    peers = [(row, row["peer"]["detail"].partition("\n")[0]) for row in rows if row["peer"]]
    printed = [(row, row["printed"]) for row in rows]
    for title, texts in [("Faults", faults), ("Warnings", printed), ("The other backend", peers)]:
        if groups := _grouped(texts):
            yield f"### {title}"
        for text, members in groups.items():
            yield f"{_names(members)}\n{_message(text)}"
    reasons = [(row, row["detail"]) for row in rows if row["status"] == "skipped"]
    for reason, members in _grouped(reasons).items():
        yield f"Skipped, as {reason}: {_names(members)}"
    if missing := [row for row in rows if row["status"] == NOT_RUN]:
        yield f"Not run: {_names(missing)}"


def _blocks(data: Data) -> Iterator[str]:
    yield from _summary(data)
    yield from _machine(data)
    if data["device"]:
        done = [row for row in data["rows"] if row["status"] not in (NOT_RUN, "skipped")]
        if checks := [row for row in done if row["section"] == CHECKS]:
            yield from _checks(checks)
        if timed := [row for row in done if row["section"] != CHECKS]:
            yield from _speeds(data, timed)
        yield from _remarks(data["rows"])
    if data["drivers"]:
        yield "### Drivers"
        yield _verbatim([each.replace("\n", "\n  ") for each in data["drivers"]] + data["advice"])


def render(data: Data) -> str:
    return "\n\n".join(_blocks(data))
