"""Rows that go wrong in each way, and the command with them in place of its own."""

import argparse
import getpass
import os
import signal
import socket
import sys
import time
from pathlib import Path

import jax

from jaxe._bench import command
from jaxe._bench.row import CHECKS, Result, Row, Task, Work, unsized

UUID = "123e4567-e89b-12d3-a456-426614174000"
is_lost = False


def good(*_):
    return Result("failed", "the GPU is still lost") if is_lost else Result()


def loses_the_gpu(*_):
    global is_lost  # noqa: PLW0603
    is_lost = True
    raise jax.errors.JaxRuntimeError("UNAVAILABLE: the GPU was lost")


def gossips(*_):
    words = f"{getpass.getuser()} on {socket.gethostname()} in {Path.home()}/work, GPU-{UUID}"
    print("warning:", words, file=sys.stderr, flush=True)
    raise OSError(f"cannot write {os.environ['JAXE_DUMP_DIR']}/a.txt for {words}")


def interrupts(*_):
    os.kill(os.getppid(), signal.Signals[os.environ["STOP_WITH"]])
    time.sleep(600)


def growing(size):
    """It claims to take a nanosecond for each byte, and is wrong on the other backend."""

    def run(device, _):
        return (
            Result("wrong", "off by one")
            if device.platform == "cpu"
            else Result(seconds=size / 1e9)
        )

    return Task(run, Work(f"{size} bytes", bytes=size, memory=size))


def rows():
    runs = {
        "first": good,
        "hangs": lambda *_: time.sleep(600),
        "crashes": lambda *_: signal.raise_signal(signal.SIGSEGV),
        "loses_the_gpu": loses_the_gpu,
        "second": good,
        "is_wrong": lambda *_: Result("wrong", "off by one"),
        "gossips": gossips,
        "interrupts": interrupts,
        "last": good,
    }
    checks = {name: unsized(CHECKS, run) for name, run in runs.items()}
    return checks | {"grows": Row("copies", growing, (1 << 10, 1 << 15, 1 << 20, 1 << 30))}


def main():
    parser = argparse.ArgumentParser()
    command.add_options(parser)
    sys.exit(command.run(parser.parse_args(), rows))
