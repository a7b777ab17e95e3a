"""Show that a change leaves every kernel as it was, or which programs' kernels it changes.

    python -m tools.kernel_diff record before.json     # with one build installed
    python -m tools.kernel_diff record after.json      # with another
    python -m tools.kernel_diff compare before.json after.json

A record holds the launches of the benchmark's workloads and of the sampled operation tests, for
each target. A kernel's name is a hash of its source. `compare` exits 1 if any launch differs.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.worker import ROOT

TARGETS = ("cpu", "dg2", "bmg")
LAUNCH = re.compile(r"\w+ <\d+ x \d+>")
COMPILE_WORKLOADS = """
import jax
from benchmarks.workloads import WORKLOADS
for build in WORKLOADS.values():
    fn, args, _ = build()
    jax.jit(fn).lower(*jax.device_put(args, jax.devices("oneapi")[0])).compile()
"""

# By target: each launch, with the name of a program that makes it.
Record = dict[str, dict[str, str]]


def launches_in(dumps: Path) -> dict[str, str]:
    return {
        launch: plan.parent.stem
        for plan in sorted(dumps.glob("*/plan.txt"))
        for launch in LAUNCH.findall(plan.read_text())
    }


def record(target: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as dumps:
        variables = {"JAXE_DUMP_DIR": dumps, "JAXE_TARGET": "" if target == "cpu" else target}
        for platforms, arguments in (
            ("cpu,oneapi", ["-c", COMPILE_WORKLOADS]),
            ("oneapi,cpu", ["-m", "pytest", "--quiet", "-m", "sample", "tests/python/ops"]),
        ):
            environment = {**os.environ, **variables, "JAX_PLATFORMS": platforms}
            subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, check=True)
        return launches_in(Path(dumps))


def differences(before: Record, after: Record) -> list[str]:
    lines = []
    for target in sorted(before.keys() & after.keys()):
        old, new = before[target], after[target]
        lines += [f"{target}: {old[each]} lost {each}" for each in old.keys() - new.keys()]
        lines += [f"{target}: {new[each]} gained {each}" for each in new.keys() - old.keys()]
    return sorted(lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m tools.kernel_diff",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record")
    recording.add_argument("file", type=Path)
    recording.add_argument("--targets", nargs="+", default=TARGETS)
    commands.add_parser("compare").add_argument("files", type=Path, nargs=2)
    options = parser.parse_args()
    if options.command == "record":
        options.file.write_text(json.dumps({each: record(each) for each in options.targets}))
        return 0
    before, after = (json.loads(file.read_text()) for file in options.files)
    targets = sorted(before.keys() & after.keys())
    if not targets:
        parser.error("the records have no target in common")
    lines = differences(before, after)
    counts = ", ".join(f"{len(after[target])} on {target}" for target in targets)
    print("\n".join(lines) or f"All launches are the same: {counts}")
    return int(bool(lines))


if __name__ == "__main__":
    sys.exit(main())
