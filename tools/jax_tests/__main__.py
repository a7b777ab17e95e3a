"""Run test files from a checkout of JAX. A test that XLA:CPU passes must pass, and not be skipped.

JAX_NUM_GENERATED_CASES, JAX_ENABLE_X64 and JAX_NUM_CPU_DEVICES apply as in JAX's own runs.
Both backends get as many devices as that, or as a file asks for if that is more.
"""

import argparse
import hashlib
import os
import re
import sys
from collections import Counter
from functools import partial
from importlib.metadata import version
from pathlib import Path

from tools import campaign
from tools.jax_tests import cases, known_failures, suite
from tools.jax_tests.job import Job
from tools.outcome import Outcome, Status, describe_counts, summarize
from tools.worker import WorkerError

JAX_VERSION = "0.10.2"
JAX_SETTINGS = {"JAX_NUM_GENERATED_CASES": "1", "JAX_ENABLE_X64": "0", "JAX_NUM_CPU_DEVICES": "1"}

Outcomes = dict[str, Outcome]


def path_of(file: str, options: argparse.Namespace) -> Path:
    return Path(options.checkout, "tests", f"{file}.py").resolve()


def mode_of(options: argparse.Namespace) -> str:
    """What follows a file's name in the journals and among the known failures."""
    return " compiled" if options.compile_pallas else ""


def run_file(file: str, options: argparse.Namespace) -> tuple[Outcomes, Outcomes]:
    """XLA:CPU's outcomes of the tests that we do not pass, and ours of all that either passes."""
    path = path_of(file, options)
    settings = {name: os.environ.get(name, default) for name, default in JAX_SETTINGS.items()}
    key = hashlib.sha256(repr((JAX_VERSION, settings)).encode() + path.read_bytes()).hexdigest()
    folder = options.state / f"{file}-{key[:8]}"
    settings["PYTHONHASHSEED"] = "0"  # some files make their cases from sets

    ours_alone = {cases.COMPILE_PALLAS: "1"} if options.compile_pallas else {}

    def job_on(platform: str, **more: str) -> Job:
        new_worker = partial(campaign.jax_worker, platform, options.timeout, **settings, **more)
        return Job(path, suite.processes_for(file), new_worker)

    with job_on(options.platform, **ours_alone) as job:
        names = filter(options.pattern.search, job.list_tests())
        journal = campaign.journal_under_test(options, folder, path.stem + mode_of(options))
        ours = journal.complete(names, job.run_test)
    with job_on(campaign.REFERENCE_PLATFORM) as job:
        in_doubt = [name for name, outcome in ours.items() if not outcome.passed]
        theirs = campaign.reference_journal(folder, path.stem).complete(in_doubt, job.run_test)
    return theirs, {name: ours[name] for name in ours if ours[name].passed or theirs[name].passed}


def report(file: str, outcomes: Outcomes, known: set[str]) -> bool:
    """Prints a file's results, and says whether they are as expected."""
    passes = {name for name, outcome in outcomes.items() if outcome.passed}
    print(
        f"{file}: {len(passes)} of the {len(outcomes)} tests that either backend passes, "
        f"with {len(known - passes)} known failures",
        flush=True,
    )
    surprises = {name: outcomes[name] for name in outcomes if name not in passes | known}
    if surprises:
        print(summarize(surprises))
    for name in sorted(known & passes):
        print(f"  {name} passes now: take it off the list of known failures")
    return not surprises and not known & passes


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = campaign.argument_parser("jax_tests", __doc__)
    parser.add_argument("checkout", type=Path, help=f"a checkout of JAX at jax-v{JAX_VERSION}")
    parser.add_argument(
        "files",
        nargs="*",
        type=lambda name: name.removesuffix(".py"),
        help="files in its tests folder, such as lax_test or pallas/ops_test "
        f"(default: all but those for {', '.join(suite.LEFT_OUT)})",
    )
    parser.add_argument(
        "-k", dest="pattern", type=re.compile, default="", help="a regex that chooses tests"
    )
    parser.add_argument(
        "--compile-pallas", action="store_true", help="compile the kernels that ask for `interpret`"
    )
    parser.add_argument("--known-failures", type=Path, default=known_failures.DEFAULT_PATH)
    options = parser.parse_intermixed_args(arguments)
    if version("jax") != JAX_VERSION:
        parser.error(f"the tests are those of JAX {JAX_VERSION}, but this is JAX {version('jax')}")
    options.files = options.files or suite.files_in(options.checkout / "tests")
    if not options.files:
        parser.error(f"no test files in {options.checkout / 'tests'}")
    paths = [path_of(file, options) for file in options.files]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    try:
        options.known_failures = known_failures.KnownFailures(options.known_failures)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return options


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    as_expected = True
    theirs, ours = Counter[Status](), Counter[Status]()
    for file in options.files:
        try:
            reference, outcomes = run_file(file, options)
        except WorkerError as error:
            print(f"{file} cannot be loaded: {error}")
            as_expected = False
            continue
        name = file + mode_of(options)
        as_expected &= report(name, outcomes, options.known_failures.among(name, outcomes))
        theirs.update(outcome.status for outcome in reference.values())
        ours.update(outcome.status for outcome in outcomes.values())
    print(f"{options.platform}, {describe_counts(ours)}")
    print(f"XLA:CPU, on all that did not pass, {describe_counts(theirs)}")
    return 0 if as_expected else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
