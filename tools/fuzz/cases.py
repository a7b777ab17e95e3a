"""Runs a program's source on the default backend and on XLA:CPU. Runs in the worker."""

from typing import Any

import jax

from jaxe._worker import describe_exception
from tools.campaign import REFERENCE_PLATFORM
from tools.compare import EQUAL, difference
from tools.outcome import PASSED, Outcome, Status


def check(source: str) -> Outcome:
    script: dict[str, Any] = {"__name__": "generated"}
    exec(source, script)
    try:
        want = script["run"](REFERENCE_PLATFORM)
    except jax.errors.JaxRuntimeError as error:
        return Outcome(Status.SKIPPED, f"XLA:CPU fails: {describe_exception(error)}")
    got = script["run"](jax.default_backend())
    report = difference(got, want, EQUAL)
    if report:
        # XLA's simplifier has faults of its own, and cannot make them in one op at a time.
        with jax.disable_jit():
            report = difference(got, script["run"](REFERENCE_PLATFORM), EQUAL)
    return Outcome(Status.FAILED, report) if report else PASSED
