"""Runs functions in a child process, so that a crash or a hang costs one case and not the run."""

import contextlib
import faulthandler
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, TypeVar

from tools.outcome import Outcome, Status, describe_exception

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
LAST_WORDS_BYTES = 3000
EXIT_SECONDS = 10
CALLS_PER_PROCESS = 400  # JAX keeps its executables, and thousands would fill the memory


class WorkerError(Exception):
    """A call raised, crashed its process or ran out of time."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.detail)
        self.outcome = outcome


class _Child(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection
    output: IO[bytes]


class Worker:
    """A child process that starts on the first call, and again after it has died."""

    def __init__(self, environment: Mapping[str, str], timeout: float) -> None:
        self._environment = {**os.environ, **environment}
        self._timeout = timeout
        self._child: _Child | None = None
        self._calls = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """The result of an importable function. Its arguments and result travel by pickle."""
        self._calls += 1
        if self._calls % CALLS_PER_PROCESS == 0:
            self.stop()
        child = self._child = self._child or self._start()
        start_of_output = os.fstat(child.output.fileno()).st_size
        try:
            child.connection.send((function, args))
            if child.connection.poll(self._timeout):
                failure, result = child.connection.recv()
                if failure:
                    raise WorkerError(failure)
                return result
            child.process.send_signal(signal.SIGUSR1)
            status, cause = Status.TIMED_OUT, f"no answer in {self._timeout:g} s"
        except (EOFError, ConnectionError):
            status, cause = Status.CRASHED, _describe_exit(child.process.wait())
        _end(child.process)
        last_words = os.pread(child.output.fileno(), LAST_WORDS_BYTES, start_of_output)
        self.stop()
        raise WorkerError(Outcome(status, f"{cause}\n{last_words.decode(errors='replace')}"))

    def attempt(self, function: Callable[..., Outcome], *args: Any) -> Outcome:
        """Like `call`, with an exception, a crash or a hang as one more kind of outcome."""
        try:
            return self.call(function, *args)
        except WorkerError as error:
            return error.outcome

    def stop(self) -> None:
        if self._child:
            self._child.connection.close()
            _end(self._child.process)
            self._child.output.close()
            self._child = None

    def _start(self) -> _Child:
        ours, theirs = Pipe()
        output = tempfile.TemporaryFile()  # noqa: SIM115 (stop() closes it)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                cwd=ROOT,
                env=self._environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return _Child(process, ours, output)


def _end(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(EXIT_SECONDS)
    process.kill()
    process.wait()


def _describe_exit(code: int) -> str:
    return f"ended by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def _serve(connection: Connection) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # shows where a call hangs, then ends
    while True:
        try:
            function, args = connection.recv()
        except EOFError:
            return
        try:
            connection.send((None, function(*args)))
        except Exception as error:
            connection.send((Outcome(Status.FAILED, describe_exception(error)), None))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
