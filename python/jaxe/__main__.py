"""The command line: `python -m jaxe doctor`."""

import argparse
import sys

from jaxe import _doctor


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxe")
    commands = parser.add_subparsers(required=True, dest="command")
    commands.add_parser("doctor", help="list drivers and devices, give advice, run a self-test")
    parser.parse_args()
    return 0 if _doctor.examine() else 1


if __name__ == "__main__":
    sys.exit(main())
