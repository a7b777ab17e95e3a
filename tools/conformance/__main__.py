"""Run the primitive harnesses that ship in the jax package. All that XLA:CPU runs must pass."""

import argparse
import random
import sys
from collections import defaultdict
from functools import partial
from importlib.metadata import version
from itertools import chain, zip_longest

from tools import campaign
from tools.conformance import cases
from tools.outcome import Outcome, summarize

CACHE_VERSION = 1  # of what cases.record_reference saves


def choose(groups: dict[str, str], size: int | None, seed: int) -> list[str]:
    """A sample that takes from each group in turn, and so holds at least one of every group."""
    members = defaultdict(list)
    for name in random.Random(seed).sample(sorted(groups), len(groups)):
        members[groups[name]].append(name)
    in_turn = [name for name in chain.from_iterable(zip_longest(*members.values())) if name]
    return in_turn if size is None else in_turn[: max(size, len(members))]


def run(x64: str, options: argparse.Namespace) -> dict[str, Outcome]:
    """Our outcomes of the chosen harnesses that XLA:CPU runs."""
    mode = f"x64-{x64}"
    folder = options.state / f"jax-{version('jax')}-v{CACHE_VERSION}"
    results = folder / "reference" / mode
    start_worker = partial(campaign.jax_worker, timeout=options.timeout, JAX_ENABLE_X64=x64)

    with start_worker(campaign.REFERENCE_PLATFORM) as worker:
        groups = worker.call(cases.list_harnesses)
        known = set(groups.values())
        if unknown := {*options.groups, *options.skip} - known:
            sys.exit(f"no group {', '.join(unknown)}; the groups are {', '.join(sorted(known))}")
        wanted = set(options.groups or known) - set(options.skip)
        groups = {name: group for name, group in groups.items() if group in wanted}
        reference = campaign.reference_journal(folder, mode).complete(
            choose(groups, options.sample, options.seed),
            partial(worker.attempt, cases.record_reference, results),
        )
    with start_worker(options.platform) as worker:
        names = [name for name, outcome in reference.items() if outcome.passed]
        print(f"x64 {x64}: XLA:CPU runs {len(names)} of {len(reference)} harnesses", flush=True)
        journal = campaign.journal_under_test(options, folder, mode)
        return journal.complete(names, partial(worker.attempt, cases.check, results))


def main(arguments: list[str]) -> int:
    parser = campaign.argument_parser("conformance", __doc__)
    parser.add_argument("groups", nargs="*", help="such as dot_general (default: all)")
    parser.add_argument("--skip", nargs="*", default=[], metavar="GROUP")
    parser.add_argument("--x64", nargs="+", choices=["off", "on"], default=["off", "on"])
    parser.add_argument("--sample", type=int, help="run this many, and at least one of each group")
    parser.add_argument("--seed", type=int, default=0, help="of the sample")
    options = parser.parse_args(arguments)
    all_passed = True
    for x64 in options.x64:
        outcomes = run(x64, options)
        print(summarize(outcomes), flush=True)
        all_passed &= bool(outcomes) and all(outcome.passed for outcome in outcomes.values())
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
