"""The package's worker process as the long runs use it: in the checkout, and with outcomes."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from jaxe import _worker
from tools.outcome import Outcome, Status

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
CALLS_PER_PROCESS = 400  # JAX keeps its executables, and thousands would fill the memory


class WorkerError(Exception):
    """A call raised, crashed its process or ran out of time."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.detail)
        self.outcome = outcome


class Worker(_worker.Worker):
    def __init__(self, environment: Mapping[str, str], timeout: float) -> None:
        super().__init__({**os.environ, **environment}, timeout, ROOT)
        self._calls = 0

    def call(self, function: Callable[..., T], *args: Any) -> T:
        self._calls += 1
        if self._calls % CALLS_PER_PROCESS == 0:
            self.stop()
        try:
            return super().call(function, *args)
        except _worker.CallError as error:
            raise WorkerError(Outcome(Status(error.fault), str(error))) from None

    def attempt(self, function: Callable[..., Outcome], *args: Any) -> Outcome:
        """Like `call`, with an exception, a crash or a hang as one more kind of outcome."""
        try:
            return self.call(function, *args)
        except WorkerError as error:
            return error.outcome
