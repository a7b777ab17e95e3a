"""Draws each program's speed-up over the peer as a bar chart.

Usage: python -m benchmarks.chart RESULTS.json > CHART.svg
"""

import argparse
import math
from html import escape
from pathlib import Path

from benchmarks.results import Results

WIDTH, LEFT, RIGHT, TOP, ROW, BOTTOM = 640, 220, 50, 36, 20, 28
# These read well on light and dark pages alike.
TEXT, FASTER, SLOWER = "#768390", "#2f81f7", "#db6d28"


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}</text>'


def draw(results: Results) -> str:
    """The scale is logarithmic and the bars start at 1x, so a gain and its inverse look alike."""
    programs = results.workloads | results.extras
    bars = sorted(((each.run.speedup, name) for name, each in programs.items()), reverse=True)
    lowest = min(-1, math.floor(math.log2(bars[-1][0])))
    highest = max(1, math.ceil(math.log2(bars[0][0])))
    floor = TOP + ROW * len(bars)

    def x_of(speedup: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(speedup) - lowest) / (highest - lowest)

    title = f"Speed-up over {results.peer} on the same machine"
    parts = [f"<title>{title}</title>", _text(WIDTH / 2, 20, "middle", title)]
    for power in range(lowest, highest + 1):
        x = x_of(2.0**power)
        opacity = 1 if power == 0 else 0.25
        parts.append(f'<path d="M{x:.0f} {TOP}V{floor}" stroke="{TEXT}" opacity="{opacity}"/>')
        parts.append(_text(x, floor + 18, "middle", f"{2.0**power:g}x"))
    for row, (speedup, name) in enumerate(bars):
        y = TOP + ROW * row
        start, end = sorted([x_of(1), x_of(speedup)])
        parts += [
            _text(LEFT - 10, y + 14, "end", name),
            f'<rect x="{start:.1f}" y="{y + 3}" width="{end - start:.1f}" height="{ROW - 6}" '
            f'fill="{FASTER if speedup >= 1 else SLOWER}"/>',
            _text(end + 5, y + 14, "start", f"{speedup:.2f}x"),
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{floor + BOTTOM}" '
        f'viewBox="0 0 {WIDTH} {floor + BOTTOM}" font-family="sans-serif" font-size="13" '
        f'fill="{TEXT}" role="img">'
    )
    return "\n".join([head, *parts, "</svg>"]) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file that report.py saved")
    print(draw(Results.load(parser.parse_args().results)), end="")
