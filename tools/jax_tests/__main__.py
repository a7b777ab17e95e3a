"""Run test files from a checkout of JAX. A test that XLA:CPU passes must pass, and not be skipped.

JAX_NUM_GENERATED_CASES, JAX_ENABLE_X64 and JAX_NUM_CPU_DEVICES apply as in JAX's own runs.
Both backends get as many devices as that, or as a file asks for if that is more.
"""

import argparse
import hashlib
import os
import re
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

from tools import campaign
from tools.jax_tests import cases, known_failures
from tools.outcome import Outcome, summarize
from tools.worker import WorkerError

JAX_VERSION = "0.10.2"
JAX_SETTINGS = {"JAX_NUM_GENERATED_CASES": "1", "JAX_ENABLE_X64": "0", "JAX_NUM_CPU_DEVICES": "1"}


def run_file(path: Path, options: argparse.Namespace) -> dict[str, Outcome]:
    """Our outcomes of the chosen tests that XLA:CPU passes."""
    settings = {name: os.environ.get(name, default) for name, default in JAX_SETTINGS.items()}
    key = hashlib.sha256(repr((JAX_VERSION, settings)).encode() + path.read_bytes()).hexdigest()
    folder = options.state / f"{path.stem}-{key[:8]}"
    settings["PYTHONHASHSEED"] = "0"  # some files make their cases from sets

    with campaign.jax_worker(campaign.REFERENCE_PLATFORM, options.timeout, **settings) as worker:
        names = filter(options.pattern.search, worker.call(cases.list_tests, path))
        journal = campaign.reference_journal(folder, path.stem)
        reference = journal.complete(names, partial(worker.attempt, cases.run_test, path))
    with campaign.jax_worker(options.platform, options.timeout, **settings) as worker:
        names_to_pass = [name for name, outcome in reference.items() if outcome.passed]
        journal = campaign.journal_under_test(options, folder, path.stem)
        return journal.complete(names_to_pass, partial(worker.attempt, cases.run_test, path))


def report(file: str, outcomes: dict[str, Outcome], known: set[str]) -> bool:
    """Prints a file's results, and says whether they are as expected."""
    passes = {name for name, outcome in outcomes.items() if outcome.passed}
    print(
        f"{file}: {len(passes)} of the {len(outcomes)} tests that XLA:CPU passes, "
        f"with {len(known - passes)} known failures"
    )
    surprises = {name: outcomes[name] for name in outcomes if name not in passes | known}
    if surprises:
        print(summarize(surprises))
    for name in sorted(known & passes):
        print(f"  {name} passes now: take it off the list of known failures")
    return not surprises and not known & passes


def main(arguments: list[str]) -> int:
    parser = campaign.argument_parser("jax_tests", __doc__)
    parser.add_argument("checkout", type=Path, help=f"a checkout of JAX at jax-v{JAX_VERSION}")
    parser.add_argument("files", nargs="+", help="files in its tests folder, such as lax_test")
    parser.add_argument(
        "-k", dest="pattern", type=re.compile, default="", help="a regex that chooses tests"
    )
    parser.add_argument("--known-failures", type=Path, default=known_failures.DEFAULT_PATH)
    options = parser.parse_args(arguments)
    if version("jax") != JAX_VERSION:
        parser.error(f"the tests are those of JAX {JAX_VERSION}, but this is JAX {version('jax')}")
    paths = [(options.checkout / "tests" / f).with_suffix(".py").resolve() for f in options.files]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    try:
        known = known_failures.KnownFailures(options.known_failures)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    as_expected = True
    for path in paths:
        try:
            outcomes = run_file(path, options)
        except WorkerError as error:
            print(f"{path.stem} cannot be loaded: {error}")
            as_expected = False
            continue
        as_expected &= report(path.stem, outcomes, known.among(path.stem, outcomes))
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
