"""What a row of the report is: its sizes, the work that each means, and what a run of it gives."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

CHECKS = "checks"
PEAKS = "peaks"


class Work(NamedTuple):
    """What one call does. It is judged by its operations if it has any, else by its bytes."""

    label: str = ""
    operations: int = 0
    dtype: str = ""  # of the operations, as in the device's attribute `peak_ops_bf16`
    bytes: int = 0  # the least that must be read and written
    memory: int = 0  # about how much is allocated
    leaves_device: bool = False  # so the bandwidth of its memory is not the limit


@dataclasses.dataclass
class Result:
    status: str = "ok"
    detail: str = ""
    seconds: float | None = None  # of one call
    rate: float | None = None  # where it is not the work over the seconds
    compile_seconds: float | None = None
    error: float | None = None  # the largest, over the largest expected value
    figures: dict[str, Any] = dataclasses.field(default_factory=dict)


# It takes a device, and the seconds to spend on timing.
Run = Callable[[Any, float], Result]


class Task(NamedTuple):
    """A row at one size. Making one allocates nothing and uses no device."""

    run: Run
    work: Work


class Row(NamedTuple):
    section: str
    task: Callable[[int], Task]
    sizes: tuple[int, ...] = (0,)
    guessed_share: float = 0.05  # of the peak, at the least. It chooses the first size


# Rows cannot be pickled, so a worker is sent the function that lists them, and a name.
Table = Callable[[], Mapping[str, Row]]


def unsized(section: str, run: Run, work: Work | None = None) -> Row:
    return Row(section, lambda _: Task(run, work or Work()))
