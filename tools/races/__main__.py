"""Run each kind of GPU kernel on Oclgrind, which finds races, divergent barriers and bad accesses.

Exits 1 if its log is not empty, or if a value differs from XLA:CPU's. With JAXE_DUMP_DIR set, the
kernel that a report names is in that folder.
"""

import argparse
import fnmatch
import re
import sys
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.outcome import Status, describe_counts
from tools.races.cases import CASES
from tools.races.oclgrind import Gpu, built_driver, outcomes

# With one core, a small matmul gets the tiles that a large one gets with all.
GPUS = [Gpu(target, cores) for target in ("generic", "dg2", "bmg") for cores in (None, 1)]


def parse_gpu(text: str) -> Gpu:
    if not (match := re.fullmatch(r"(\w+)(?::([1-9]\d{0,3}))?", text)):
        raise argparse.ArgumentTypeError(f"{text} is not TARGET or TARGET:CORES")
    return Gpu(match[1], int(match[2]) if match[2] else None)


def report(driver: Path, gpu: Gpu, names: list[str], timeout: float) -> Counter[Status]:
    counts: Counter[Status] = Counter()
    for name, outcome in outcomes(driver, gpu, names, timeout):
        counts[outcome.status] += 1
        detail = textwrap.indent(outcome.detail and f"{outcome.detail.rstrip()}\n", "    ")
        print(f"{gpu!s:10} {name:26} {outcome.status}\n{detail}", end="", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.races", description=__doc__)
    parser.add_argument(
        "cases", nargs="*", help="names or patterns, such as 'conv*' (default: all)"
    )
    parser.add_argument(
        "--gpus",
        nargs="+",
        type=parse_gpu,
        default=GPUS,
        metavar="TARGET[:CORES]",
        help=f"names for JAXE_TARGET (default: {' '.join(map(str, GPUS))})",
    )
    parser.add_argument("--timeout", type=float, default=600, help="seconds that a case may take")
    parser.add_argument("--jobs", type=int, default=1, help="GPUs at a time")
    options = parser.parse_args()
    matches = {pattern: fnmatch.filter(CASES, pattern) for pattern in options.cases or ["*"]}
    if unknown := [pattern for pattern, names in matches.items() if not names]:
        parser.error(f"no case is called {', '.join(unknown)}. There are {', '.join(CASES)}")
    if options.jobs < 1 or not options.timeout > 0:
        parser.error("--jobs and --timeout must be positive")
    if not (driver := built_driver()):
        parser.error("the driver for Oclgrind is not built; `make races` builds it")
    names = list(dict.fromkeys(name for found in matches.values() for name in found))
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = pool.map(lambda gpu: report(driver, gpu, names, options.timeout), options.gpus)
        counts = sum(runs, Counter[Status]())
    print(describe_counts(counts))
    return int(counts.total() != counts[Status.PASSED])


if __name__ == "__main__":
    sys.exit(main())
