"""Chooses a row's size: the largest that the device's speed and memory and the time allow."""

from collections.abc import Callable
from typing import NamedTuple

from jaxe._bench.row import Row, Work

_LONGEST_CALL = 0.25
# A size takes two calls to warm up and three to be timed, here and on the other backend.
_CALLS_PER_SLOT = 25
# The host makes and checks about this many bytes of a row's memory in a second.
_HOST_RATE = 150e6


class Allowance(NamedTuple):
    seconds: float  # for the row as a whole
    memory: int


def _amount(work: Work) -> int:
    return work.operations or work.bytes


def _largest(row: Row, allowance: Allowance, seconds_for: Callable[[Work], float]) -> int:
    longest = min(_LONGEST_CALL, allowance.seconds / _CALLS_PER_SLOT)
    memory = min(allowance.memory, allowance.seconds * _HOST_RATE)
    works = {size: row.task(size).work for size in row.sizes[1:]}
    fitting = [
        size
        for size, work in works.items()
        if work.memory <= memory and seconds_for(work) <= longest
    ]
    return max(fitting, default=row.sizes[0])


def first_size(row: Row, allowance: Allowance, peak: float | None) -> int:
    """A guess saves a GPU the seconds that it takes to compile a size that tells nothing."""
    if not peak:
        return row.sizes[0]
    return _largest(row, allowance, lambda work: _amount(work) / (row.guessed_share * peak))


def next_size(row: Row, allowance: Allowance, size: int, seconds: float) -> int:
    """After a call at `size` took `seconds`. It is never smaller."""
    done = _amount(row.task(size).work)
    return max(size, _largest(row, allowance, lambda work: seconds * _amount(work) / done))
