"""Runs functions in a child process, so that a crash or a hang costs one call and not the run.

The child runs this file alone, which therefore imports nothing of jaxe's or JAX's.
"""

import contextlib
import faulthandler
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self, TypeVar

T = TypeVar("T")

_OUTPUT_BYTES = 3000
_EXIT_SECONDS = 10
_TRACEBACK_FRAMES = 6
# A script would have the package's folder on its path, in place of the current one.
_RUN_FILE = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"

Fault = Literal["failed", "crashed", "timed out"]


class CallError(Exception):
    """A call raised, crashed its process or ran out of time. The first line gives the cause."""

    def __init__(self, fault: Fault, detail: str) -> None:
        super().__init__(detail)
        self.fault = fault


class _Child(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection
    output: IO[bytes]


class Worker:
    """A child process that starts on the first call, and again after it has ended."""

    def __init__(
        self, environment: Mapping[str, str], timeout: float, folder: Path | None = None
    ) -> None:
        self._environment = environment
        self.timeout = timeout
        self._folder = folder
        self._child: _Child | None = None
        self.printed = ""  # the start of what the last call printed, unless it ended the process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """The result of an importable function. Its arguments and result travel by pickle."""
        child = self._child = self._child or self._start()
        start_of_output = os.fstat(child.output.fileno()).st_size

        def output() -> str:
            printed = os.pread(child.output.fileno(), _OUTPUT_BYTES, start_of_output)
            return printed.decode(errors="replace")

        self.printed = ""
        fault: Fault
        try:
            child.connection.send((function, args))
            if child.connection.poll(self.timeout):
                failure, result = child.connection.recv()
                self.printed = output()
                if failure:
                    raise CallError("failed", failure)
                return result
            child.process.send_signal(signal.SIGUSR1)
            _end(child.process)
            fault, cause = "timed out", f"no answer in {self.timeout:g} s"
        except (EOFError, ConnectionError):
            _end(child.process)
            fault, cause = "crashed", _describe_exit(child.process.returncode)
        except KeyboardInterrupt:
            child.process.kill()
            self.stop()
            raise
        last_words = output()
        self.stop()
        raise CallError(fault, f"{cause}\n{last_words}")

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.connection.close()
            _end(child.process)
            child.output.close()

    def _start(self) -> _Child:
        ours, theirs = Pipe()
        output = tempfile.TemporaryFile()  # noqa: SIM115 (stop() closes it)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-c", _RUN_FILE, __file__, str(theirs.fileno())],
                cwd=self._folder,
                env=self._environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return _Child(process, ours, output)


def _end(process: subprocess.Popen[bytes]) -> None:
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    finally:
        process.kill()
    # A process that is stuck in a GPU's kernel driver outlives even that.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_SECONDS)


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "stopped answering, and cannot be ended"
    return f"ended by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"


def describe_exception(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-_TRACEBACK_FRAMES))
    return f"{type(error).__name__}: {str(error).strip()}\n{frames}"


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
            connection.send((describe_exception(error), None))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[2])))
