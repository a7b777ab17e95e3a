"""Run seeded random programs against XLA:CPU, and print a shrunk script for each that fails."""

import sys
from pathlib import Path

from tqdm import tqdm

from tools import campaign
from tools.fuzz import cases
from tools.fuzz.generator import generate
from tools.fuzz.program import Program
from tools.fuzz.shrink import shrink
from tools.outcome import Outcome, Status, summarize
from tools.worker import Worker


def save_reproducer(program: Program, outcome: Outcome, worker: Worker, path: Path) -> None:
    outcomes = {program: outcome}

    def fails_alike(candidate: Program) -> bool:
        outcomes[candidate] = worker.attempt(cases.check, candidate.source())
        return outcomes[candidate].status is outcome.status

    if outcome.status is not Status.TIMED_OUT:  # each try would cost the whole time limit
        program = shrink(program, fails_alike)
    comment = "".join(f"# {line}\n" for line in outcomes[program].detail.splitlines())
    path.write_text(comment + program.source())
    tqdm.write("\n".join([f"{path}\n{comment}", *program.main.lines(), ""]))


def main(arguments: list[str]) -> int:
    parser = campaign.argument_parser("fuzz", __doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--shrink", type=int, default=5, help="how many failures to shrink")
    parser.add_argument("--devices", type=int, default=1, help="to split each program over")
    options = parser.parse_args(arguments)
    journal = campaign.journal_under_test(
        options, options.state, "programs" + f"-{options.devices}" * (options.devices > 1)
    )
    shrunk: list[str] = []

    settings = dict.fromkeys(["JAXE_CPU_DEVICES", "JAX_NUM_CPU_DEVICES"], str(options.devices))

    with campaign.jax_worker(
        options.platform, options.timeout, JAX_ENABLE_X64="0", **settings
    ) as worker:

        def run(seed: str) -> Outcome:
            program = worker.call(generate, int(seed))
            outcome = worker.attempt(cases.check, program.source())
            is_fault = outcome.status not in (Status.PASSED, Status.SKIPPED)
            if is_fault and len(shrunk) < options.shrink:
                shrunk.append(seed)
                save_reproducer(program, outcome, worker, options.state / f"seed_{seed}.py")
            return outcome

        seeds = range(options.seed, options.seed + options.count)
        outcomes = journal.complete(map(str, seeds), run)
    print(summarize(outcomes))
    statuses = {outcome.status for outcome in outcomes.values()}
    return 0 if statuses - {Status.SKIPPED} == {Status.PASSED} else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
