"""Runs each test in all the processes of a job at once, for JAX's multi-process files."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from tools.jax_tests import cases
from tools.outcome import Outcome, Status
from tools.worker import Worker

WORST_FIRST = [Status.CRASHED, Status.FAILED, Status.TIMED_OUT, Status.SKIPPED, Status.PASSED]


class Job:
    """A job of one process is a plain worker. A larger one starts again after any failure."""

    def __init__(self, path: Path, size: int, new_worker: Callable[[], Worker]) -> None:
        self._path = path
        self._workers = [new_worker() for _ in range(size)]
        self._address: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def list_tests(self) -> list[str]:
        names = self._workers[0].call(cases.list_tests, self._path)
        if len(self._workers) > 1:
            self._stop()  # a process must join before it has used a backend
        return names

    def run_test(self, name: str) -> Outcome:
        size = len(self._workers)
        if size == 1:
            return self._workers[0].attempt(cases.run_test, self._path, name)
        self._address = self._address or _free_address()

        def run(index: int) -> Outcome:
            member = cases.Member(str(self._address), size, index)
            return self._workers[index].attempt(cases.run_test, self._path, name, member)

        with ThreadPoolExecutor(size) as threads:
            outcome = min(threads.map(run, range(size)), key=lambda o: WORST_FIRST.index(o.status))
        if outcome.status not in (Status.PASSED, Status.SKIPPED):
            self._stop()
        return outcome

    def _stop(self) -> None:
        self._address = None
        with ThreadPoolExecutor(len(self._workers)) as threads:  # they wait for each other
            list(threads.map(Worker.stop, self._workers))


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"
