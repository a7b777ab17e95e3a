import os
import signal
import time

import pytest

from tools.campaign import Journal
from tools.outcome import PASSED, Outcome, Status, summarize
from tools.worker import Worker

FAILED = Outcome(Status.FAILED, "wrong at 12")


@pytest.mark.parametrize(
    ("call", "status", "detail"),
    [
        ((int, "x"), Status.FAILED, "ValueError: invalid literal"),
        ((signal.raise_signal, signal.SIGSEGV), Status.CRASHED, "ended by SIGSEGV"),
        ((os._exit, 3), Status.CRASHED, "exited with status 3"),
        ((time.sleep, 600), Status.TIMED_OUT, "no answer in 3 s"),
    ],
)
def test_a_worker_reports_a_fault_and_goes_on(call, status, detail):
    with Worker({"GREETING": "hello"}, timeout=3) as worker:
        outcome = worker.attempt(*call)
        assert outcome.status is status
        assert outcome.detail.startswith(detail)
        assert worker.call(os.getenv, "GREETING") == "hello"


@pytest.mark.parametrize(
    ("options", "runs_again"),
    [({"resume": False}, "abc"), ({"resume": True}, "c"), ({"retry": True}, "bc")],
)
def test_a_journal_resumes_after_a_cut_line(tmp_path, options, runs_again):
    path, again = tmp_path / "journal", Outcome(Status.PASSED, "again")
    Journal(path).complete("abc", {"a": PASSED, "b": FAILED, "c": PASSED}.get)
    path.write_text(path.read_text()[:-5])
    outcomes = Journal(path, **options).complete("abc", lambda _: again)
    assert "".join(name for name in outcomes if outcomes[name] == again) == runs_again
    assert Journal(path).complete("abc", pytest.fail) == outcomes


def test_failures_that_differ_in_numbers_share_a_cause():
    outcomes = {"a": FAILED, "b": PASSED, "c": Outcome(Status.FAILED, "wrong at 7\nmore")}
    lines = [line.strip() for line in summarize(outcomes).splitlines()]
    assert lines == ["2 failed: wrong at #", "a", "c", "3 cases: 1 passed, 2 failed"]
