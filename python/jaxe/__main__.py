"""The command line: `python -m jaxe doctor`, `bench` and `tune`."""

import argparse
import sys

from jaxe import _doctor, _tune
from jaxe._bench import command as bench


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxe")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("doctor", help="list drivers and devices, give advice, run a self-test")
    purpose = "check a device's values, time it, and print a report to share"
    bench_parser = commands.add_parser("bench", help=purpose, description=purpose)
    bench.add_options(bench_parser)
    purpose = "time the variants of a script's kernels, and keep the fastest"
    tune_parser = commands.add_parser("tune", help=purpose, description=purpose)
    _tune.add_options(tune_parser)
    options = parser.parse_args()
    if options.command == "tune":
        if fault := _tune.usage_fault(options):
            tune_parser.error(fault)
        _tune.run(options)
        return 0
    if options.command == "doctor":
        return 0 if _doctor.examine() else 1
    try:
        return bench.run(options)
    except bench.UsageError as error:
        bench_parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
