"""Loads one of JAX's test files and runs its tests one at a time. Runs in the worker."""

import functools
import importlib
import os
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaxe._worker import describe_exception
from tools.campaign import REFERENCE_PLATFORM
from tools.outcome import PASSED, Outcome, Status

COMPILE_PALLAS = "JAX_TESTS_COMPILE_PALLAS"  # in the worker's environment


class Member(NamedTuple):
    """A process's place in a job."""

    coordinator: str
    size: int
    process: int


def list_tests(path: Path) -> list[str]:
    return list(_load(path))


def run_test(path: Path, name: str, member: Member | None = None) -> Outcome:
    if member:
        _join(member)
    result = _Result()
    unittest.TestSuite([_load(path)[name]]).run(result)  # a suite also runs the class's set-up
    return result.outcome


@functools.cache
def _join(member: Member) -> None:
    importlib.import_module("jax._src.test_multiprocess")  # defines the flag
    importlib.import_module("absl.flags").FLAGS(["", f"--num_processes={member.size}"])
    importlib.import_module("jax").distributed.initialize(
        *member, coordinator_bind_address=member.coordinator
    )


@functools.cache
def _load(path: Path) -> dict[str, unittest.TestCase]:
    # JAX picks tests, dtypes and tolerances by this name. With one answer on every backend, all
    # backends collect the same tests.
    test_util: Any = importlib.import_module("jax._src.test_util")
    test_util.device_under_test = lambda: REFERENCE_PLATFORM
    saved: Any = importlib.import_module("jax._src.internal_test_util.export_back_compat_test_util")
    saved.CompatTestBase.default_jax_backend = lambda _: REFERENCE_PLATFORM
    # jaxe gets as many devices as XLA:CPU, which a file may ask for while it is loaded.
    request_cpu_devices = test_util.request_cpu_devices

    def request_devices(count: int) -> None:
        request_cpu_devices(count)
        os.environ["JAXE_CPU_DEVICES"] = str(
            importlib.import_module("jax").config.jax_num_cpu_devices
        )

    test_util.request_cpu_devices = request_devices
    request_devices(1)
    importlib.import_module("absl.flags").FLAGS.mark_as_parsed()  # temporary files need them
    if os.environ.get(COMPILE_PALLAS):
        _compile_pallas()
    sys.path.insert(0, str(path.parent))
    _offer_what_the_wheel_leaves_out(path)
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(path.stem))
    return {f"{type(test).__name__}.{test._testMethodName}": test for test in _flatten(suite)}


def _compile_pallas() -> None:
    """On a backend that is named cpu, Pallas's tests run only with `interpret`."""
    primitive = importlib.import_module("jax._src.pallas.pallas_call").pallas_call_p
    bind = primitive.bind
    primitive.bind = lambda *args, **params: bind(*args, **{**params, "interpret": False})


def _offer_what_the_wheel_leaves_out(path: Path) -> None:
    """Some modules are for tests alone, and only the checkout has them."""
    checkout = next(folder for folder in path.parents if folder.name == "tests").parent
    for package in ("jax._src", "jax._src.pallas"):
        folders: Any = importlib.import_module(package).__path__
        folders.append(str(checkout.joinpath(*package.split("."))))


def _flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from _flatten(item)
        else:
            yield item


class _Result(unittest.TestResult):
    """Keeps the first failure, or else the reason for a skip."""

    outcome = PASSED

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self._fail(describe_exception(err[1]))

    addFailure = addError

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err:
            self.addError(test, err)

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._fail("passed, and JAX expects it to fail")

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        if self.outcome.passed:
            self.outcome = Outcome(Status.SKIPPED, reason)

    def _fail(self, detail: str) -> None:
        if self.outcome.status is not Status.FAILED:
            self.outcome = Outcome(Status.FAILED, detail)
