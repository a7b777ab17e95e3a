"""Run clang-tidy over every C++ file of a CMake build.

Most of clang-tidy's time goes to the standard library's and GoogleTest's headers. So the files that
share their compiler flags are checked as one translation unit, which pays for those headers once.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.worker import ROOT

BATCH_SIZE = 12
# clang cannot read a header that g++ has precompiled.
PRECOMPILED_HEADER = re.compile(r"-Winvalid-pch -include \S+")


def batches(build: Path) -> list[tuple[str, list[str]]]:
    """Compiler flags, each with some of the files that have them."""
    by_flags = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        if (
            file.is_relative_to(ROOT)
            and file.suffix != ".cxx"
            and "site-packages" not in file.parts
        ):
            flags = entry["command"].partition(" ")[2].partition(" -o ")[0]
            by_flags[PRECOMPILED_HEADER.sub("", flags)].append(str(file))
    return [
        (flags, files[start : start + BATCH_SIZE])
        for flags, files in by_flags.items()
        for start in range(0, len(files), BATCH_SIZE)
    ]


def findings(flags: str, files: list[str]) -> str:
    first, *others = files
    command = ["clang-tidy", "--quiet", first, "--", *shlex.split(flags)]
    command += [f"-include{file}" for file in others]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if others and "[clang-diagnostic-error]" in result.stdout:  # two files' private names clash
        return findings(flags, files[0::2]) + findings(flags, files[1::2])
    return (result.stdout or result.stderr) if result.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.tidy", description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    build = parser.parse_args().build
    work = batches(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        report = "".join(pool.map(lambda batch: findings(*batch), work))
    print(report or f"clang-tidy found nothing in {sum(len(files) for _, files in work)} files")
    return 1 if report or not work else 0


if __name__ == "__main__":
    sys.exit(main())
