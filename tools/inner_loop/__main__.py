"""Bound the speed of jaxe's GPU matmuls from the machine code of their hot loops. Needs no GPU.

A low bound proves a kernel slow, and a high one proves nothing. Exits 1 if a kernel spills or does
not build, or if a case that has a floor is below it or cannot be counted.
"""

import argparse
import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tools.inner_loop import report
from tools.inner_loop.cases import CASES
from tools.inner_loop.gpus import GPUS
from tools.inner_loop.measure import measure


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.inner_loop", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="GPU|CASE",
        help=f"GPUs, of {', '.join(GPUS)}, and cases, of {', '.join(CASES)} (default: all of each)",
    )
    parser.add_argument("--floor", type=float, help="the least bound (default: each case's own)")
    parser.add_argument("--ocloc", default="ocloc", help="the compiler; Debian 12's lacks bmg")
    parser.add_argument("--source", type=Path, help="count this kernel in place of jaxe's")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {*GPUS, *CASES}:
        parser.error(f"no GPU or case is called {', '.join(sorted(unknown))}")
    targets = [name for name in dict.fromkeys(options.names) if name in GPUS] or [*GPUS]
    names = [name for name in options.names if name in CASES] or [*CASES]
    if options.source and len(names) != 1:
        parser.error("--source needs the one case that it computes")
    if options.source and not options.source.is_file():
        parser.error(f"{options.source} is not a file")
    if not (ocloc := shutil.which(options.ocloc)):
        parser.error(f"there is no {options.ocloc}; tools/get-intel-driver fetches one")

    floors = {name: CASES[name].floor if options.floor is None else options.floor for name in names}
    request = floors, str(Path(ocloc).absolute()), options.source and options.source.read_text()
    results = {}
    for target in targets:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[target] = process.submit(measure, target, *request).result()
    for target, column in results.items():
        if missed := [name for name, result in column.items() if not result.passes]:
            print(f"MISSED on {target}: {', '.join(missed)}")
    print(f"\n{report.table(floors, results)}")
    return int(not all(each.passes for column in results.values() for each in column.values()))


if __name__ == "__main__":
    sys.exit(main())
