"""Run clang-tidy over every C++ file of a CMake build.

Most of clang-tidy's time goes to the standard library's and GoogleTest's headers. So the files that
share their compiler flags are checked as one translation unit, which pays for those headers once.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tools.worker import ROOT

BATCH_SIZE = 12


def batches(build: Path) -> list[list[str]]:
    by_flags = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if Path(entry["file"]).is_relative_to(ROOT) and "site-packages" not in entry["file"]:
            by_flags[entry["command"].partition(" -o ")[0]].append(entry["file"])
    return [
        files[start : start + BATCH_SIZE]
        for files in by_flags.values()
        for start in range(0, len(files), BATCH_SIZE)
    ]


def findings(build: Path, files: list[str]) -> str:
    first, *others = files
    command = ["clang-tidy", "--quiet", "-p", str(build), first]
    command += [f"--extra-arg=-include{file}" for file in others]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if others and "[clang-diagnostic-error]" in result.stdout:  # two files' private names clash
        return findings(build, files[0::2]) + findings(build, files[1::2])
    return (result.stdout or result.stderr) if result.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.tidy", description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    build = parser.parse_args().build
    work = batches(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(partial(findings, build), work))
    print(report or f"clang-tidy found nothing in {sum(map(len, work))} files")
    return 1 if report or not work else 0


if __name__ == "__main__":
    sys.exit(main())
