"""Counts the cases for one GPU, and holds them to their floors."""

import os
import tempfile
from pathlib import Path

from tools.inner_loop import report
from tools.inner_loop.build import build, compile_case
from tools.inner_loop.cases import CASES
from tools.inner_loop.cost_model import UncountableError, UnfitError, bound
from tools.inner_loop.gpus import GPUS
from tools.inner_loop.report import Result


def measure(
    target: str, floors: dict[str, float | None], ocloc: str, source: str | None
) -> dict[str, Result]:
    """Needs a process of its own, because the plugin reads its target once."""
    gpu = GPUS[target]

    def count(name: str, floor: float | None, dumps: Path) -> Result:
        work = CASES[name].work
        if work.arithmetic in gpu.lacks:
            print(f"  the GPU has no {work.arithmetic}")
            return Result(f"no {work.arithmetic}", passes=True)
        try:
            if source is None:
                sources, moved = compile_case(name, CASES[name], dumps)
            else:
                sources, moved = [(source, 0)], work.least_bytes
            launches = [(build(text, gpu, ocloc), items) for text, items in sources]
            found = bound(work, gpu, launches, moved)
        except UnfitError as error:
            print(f"  {error}")
            return Result(str(error).partition(":")[0], passes=False)
        except UncountableError as error:
            print(f"  {error}")
            return Result("not counted", passes=floor is None)
        print(report.counts(found))
        return Result(report.cell(found), passes=floor is None or found.share >= floor)

    results = {}
    with tempfile.TemporaryDirectory() as dumps:
        os.environ.update(
            JAXE_TARGET=target, JAXE_DUMP_DIR=dumps, JAXE_CACHE_DIR="", JAXE_LIBRARIES="off"
        )
        for name, floor in floors.items():
            print(target, name, flush=True)
            results[name] = count(name, floor, Path(dumps))
    return results
