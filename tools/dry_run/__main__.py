"""Build and launch programs with Intel's real GPU driver, without a GPU.

Prints a row for each driver, API, GPU and name. Exits 1 on an error from the driver, a crash, a
hang, a register spill outside emulated float64, a feature that fails its check at first use, a
wrong family or feature, a matmul that misses XMX, or a float32 division by a bare reciprocal.
"""

import argparse
import os
import sys
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.dry_run.checks import BUILDERS, CHECKS, READ_LISTINGS
from tools.dry_run.gpus import GPUS
from tools.dry_run.session import Setup, outcomes
from tools.models.programs import NEED_A_DOWNLOAD, PROGRAMS
from tools.outcome import Status, describe_counts

APIS = ["level_zero", "opencl"]
INSTALLED = "installed"


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tools.dry_run", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"{', '.join(CHECKS)}, the benchmark's workloads, {', '.join(PROGRAMS)} "
        "(default: all that need no download)",
    )
    parser.add_argument("--gpus", nargs="+", choices=GPUS, help="default: all that a driver knows")
    selected = os.environ.get("ONEAPI_DEVICE_SELECTOR", "").partition(":")[0]
    parser.add_argument(
        "--apis", nargs="+", choices=APIS, default=[selected] if selected in APIS else APIS
    )
    parser.add_argument(
        "--driver",
        action="append",
        dest="drivers",
        metavar="FOLDER",
        help=f"a folder from tools/get-intel-driver, or `{INSTALLED}`; can be given several times "
        f"(default: INTEL_DRIVER, else {INSTALLED})",
    )
    parser.add_argument("--cards", type=int, default=1, help="how many GPUs the driver poses")
    parser.add_argument("--tiles", type=int, default=1, help="of each card")
    parser.add_argument("--timeout", type=float, default=900, help="seconds that a row may take")
    parser.add_argument("--jobs", type=int, default=1, help="processes at a time")
    return parser


def report(setup: Setup, names: list[str], timeout: float) -> Counter[Status]:
    counts: Counter[Status] = Counter()
    for name, outcome in outcomes(setup, names, timeout):
        counts[outcome.status] += 1
        first, _, rest = outcome.detail.rstrip().partition("\n")
        verdict = first if outcome.passed else f"{outcome.status.upper()}: {first}"
        driver = Path(setup.driver).name or INSTALLED
        row = f"{driver:12} {setup.api:10} {setup.gpu:6} {name:24} {verdict}\n"
        print(row + textwrap.indent(rest and f"{rest}\n", "    "), end="", flush=True)
    return counts


def main() -> int:
    parser = argument_parser()
    options = parser.parse_args()
    names = options.names or [name for name in (*CHECKS, *BUILDERS) if name not in NEED_A_DOWNLOAD]
    if unknown := set(names) - {*CHECKS, *BUILDERS}:
        parser.error(f"no workload or check is called {', '.join(sorted(unknown))}")
    if min(options.jobs, options.cards, options.tiles) < 1 or not options.timeout > 0:
        parser.error("--jobs, --cards, --tiles and --timeout must be positive")
    drivers = options.drivers or [os.environ.get("INTEL_DRIVER") or INSTALLED]
    counted = {"cards": options.cards, "tiles": options.tiles}
    setups = [
        Setup("" if driver == INSTALLED else str(Path(driver).resolve()), api, gpu, **counted)
        for driver in drivers
        for api in options.apis
        for gpu in options.gpus or GPUS
        if driver != INSTALLED or GPUS[gpu].known_to_debian_12
    ]
    if unknown := set(options.gpus or ()) - {setup.gpu for setup in setups}:
        parser.error(
            f"for {' and '.join(sorted(unknown))}, run tools/get-intel-driver FOLDER "
            "and set INTEL_DRIVER=FOLDER"
        )
    # Listings would make the workloads' builds slow, so a process that writes them has no workload.
    groups = [names]
    if READ_LISTINGS.intersection(names):
        groups = [[name for name in names if name in table] for table in (CHECKS, BUILDERS)]
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = [pool.submit(report, s, group, options.timeout) for s in setups for group in groups]
        try:
            counts = sum((run.result() for run in runs), Counter[Status]())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    print(describe_counts(counts))
    return int(counts.total() != counts[Status.PASSED])


if __name__ == "__main__":
    sys.exit(main())
