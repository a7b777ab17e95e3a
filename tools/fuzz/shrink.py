"""Cuts a failing program down to the few steps that matter."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from tools.fuzz.program import INPUT_BOUND, Program

P = TypeVar("P", bound=Program)


def shrink(program: P, fails: Callable[[P], bool]) -> P:
    tried = {program.source()}

    def is_new(candidate: Program) -> bool:
        source = candidate.source()
        is_known = source in tried
        tried.add(source)
        return not is_known

    while smaller := next(filter(fails, filter(is_new, _smaller(program))), None):
        program = smaller
    return program


def _smaller(program: P) -> Iterator[P]:
    """Programs with less in them, the boldest cuts first."""
    main = program.main
    earlier_values = [(x,) for step in main.steps[:-1] for x in step.results]
    fewer_results = [main.results[:i] + main.results[i + 1 :] for i in range(len(main.results))]
    for results in filter(None, earlier_values + fewer_results):
        yield replace(program, main=replace(main, results=results)).pruned()
    for step in reversed(list(main.all_steps())):
        # An input can stand in for a step only if it keeps the bound that later steps rely on.
        if all(x.bound >= INPUT_BOUND or not x.is_float for x in step.results):
            cut = replace(main.pruned(without=step), parameters=main.parameters + step.results)
            yield replace(program, main=cut).pruned()
    for x in sorted(program.donated, key=str):
        yield replace(program, donated=program.donated - {x})
