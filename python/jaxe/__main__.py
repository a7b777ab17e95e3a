"""The command line: `python -m jaxe doctor` and `python -m jaxe bench`."""

import argparse
import sys

from jaxe import _doctor
from jaxe._bench import command as bench


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxe")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("doctor", help="list drivers and devices, give advice, run a self-test")
    purpose = "check a device's values, time it, and print a report to share"
    bench_parser = commands.add_parser("bench", help=purpose, description=purpose)
    bench.add_options(bench_parser)
    options = parser.parse_args()
    if options.command == "doctor":
        return 0 if _doctor.examine() else 1
    try:
        return bench.run(options)
    except bench.UsageError as error:
        bench_parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
