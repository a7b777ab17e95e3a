"""Judge seeded programs against float64 and time them beside XLA:CPU. Wants a quiet machine."""

import sys
from pathlib import Path

from tqdm import tqdm

from tools import campaign
from tools.cliffs import cases, study
from tools.cliffs.generator import generate
from tools.cliffs.program import Program
from tools.cliffs.timing import COMPILE_CLIFF, RUN_CLIFF
from tools.cliffs.verdict import TIMES_PREFIX, findings, summary
from tools.outcome import Outcome, Status
from tools.worker import Worker

# Cold compiles of the kernels that users get.
SETTINGS = dict(
    JAXE_CACHE_DIR="", JAXE_DEBUG="", JAX_ENABLE_COMPILATION_CACHE="0", JAX_ENABLE_X64="0"
)


def save(program: Program, outcome: Outcome, path: Path, *, show: bool) -> None:
    lines = [line for line in outcome.detail.splitlines() if not line.startswith(TIMES_PREFIX)]
    comment = [f"# {line}" for line in lines]
    path.write_text("\n".join([*comment, program.source()]))
    if show:
        tqdm.write("\n".join(["", str(path), *comment, *program.listing()]))


def narrow_down(program: Program, outcome: Outcome, worker: Worker, path: Path) -> None:
    finding = findings(outcome)[0]

    def check(candidate: Program) -> Outcome:
        if finding == COMPILE_CLIFF:  # a process may keep the kernels that it has built
            worker.stop()
        return worker.attempt(cases.check, candidate.source())

    program, outcome = study.shrunk(program, outcome, check)
    save(program, outcome, path, show=True)
    if finding in (RUN_CLIFF, COMPILE_CLIFF):
        for row in study.sweep(program, check):
            print(row, flush=True)
            with path.open("a") as file:
                print(f"# {row}", file=file)


def main(arguments: list[str]) -> int:
    parser = campaign.argument_parser("cliffs", __doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--shrink", type=int, default=3, help="how many findings to shrink")
    parser.add_argument(
        "--only", type=int, nargs="+", metavar="SEED", help="print and check these programs"
    )
    options = parser.parse_args(arguments)
    seeds = options.only or range(options.seed, options.seed + options.count)
    if min(seeds, default=-1) < 0 or options.shrink < 0:
        parser.error("needs at least one program, and no negative seed or count")
    # A look at a few programs must not wipe out the journal of a long run.
    name = "only" if options.only else "programs"
    journal = campaign.journal_under_test(options, options.state, name)

    with campaign.jax_worker(options.platform, options.timeout, **SETTINGS) as worker:

        def run(seed: str) -> Outcome:
            program = worker.call(generate, int(seed))
            outcome = worker.attempt(cases.check, program.source())
            if outcome.status in (Status.TIMED_OUT, Status.CRASHED):
                alone = worker.attempt(cases.run_references, program.source())
                if alone.status is outcome.status:
                    outcome = Outcome(Status.SKIPPED, f"XLA:CPU alone fails too: {alone.detail}")
            if options.only or not outcome.passed:
                save(program, outcome, options.state / f"seed_{seed}.py", show=bool(options.only))
            return outcome

        outcomes = journal.complete(map(str, seeds), run)
        for seed in study.worst_first(outcomes)[: options.shrink]:
            path = options.state / f"seed_{seed}_shrunk.py"
            narrow_down(worker.call(generate, int(seed)), outcomes[seed], worker, path)
    text, is_clean = summary(outcomes)
    print(text)
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
