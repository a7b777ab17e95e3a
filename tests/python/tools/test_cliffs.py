import json

import numpy as np
import pytest

from tools.cliffs import accuracy, study, timing
from tools.cliffs.__main__ import main
from tools.cliffs.generator import generate
from tools.cliffs.timing import Times
from tools.cliffs.verdict import findings, judge, summary, times_of
from tools.outcome import Outcome, Status

LEVEL = judge(None, Times(1, 1, 1, 1))
SLOW = judge(None, Times(3, 1, 1, 1))
EXACT = np.linspace(1, 2, 100)


def draw(ours, theirs=EXACT, dtype=np.float32):
    return [accuracy.Results(ours.astype(dtype), theirs.astype(np.float32), EXACT)]


def test_a_quick_run_gives_right_values_and_resumes(tmp_path, capsys):
    arguments = ["--count", "8", "--shrink", "0", "--state", str(tmp_path)]
    main(arguments)
    report = capsys.readouterr().out
    assert "programs: 8, wrong: 0, failure: 0," in report
    assert "skipped: 0" in report
    main([*arguments, "--resume"])
    assert capsys.readouterr().out == report


def test_a_seed_names_one_program():
    assert generate(5).source() == generate(5).source() != generate(6).source()


def test_an_error_is_judged_beside_that_of_xla():
    assert accuracy.fault([draw(EXACT * (1 + 3e-7))]) is None
    assert accuracy.fault([draw(EXACT * 1.003, EXACT * 1.001)]) is None
    assert "wrong float32 values" in accuracy.fault([draw(EXACT * 1.005, EXACT * 1.001)])
    assert "wrong type" in accuracy.fault([draw(EXACT, dtype=np.float16)])
    assert "wrong NaNs" in accuracy.fault([draw(np.where(EXACT > 1, EXACT, np.nan))])


def test_more_draws_excuse_bad_luck_but_not_a_fault():
    usual = draw(EXACT * 1.001, EXACT * 1.001)
    assert accuracy.fault([draw(EXACT * 1.001), usual]) is None
    assert accuracy.fault([draw(EXACT * 1.1), *[usual] * 11])


@pytest.mark.parametrize(
    ("times", "cliffs"),
    [
        (Times(2, 1, 4, 1), []),
        (Times(2.1, 1, 1, 1), ["run cliff"]),
        (Times(1, 1, 4.1, 1), ["compile cliff"]),
    ],
)
def test_the_journal_keeps_times_and_cliffs(times, cliffs):
    status, detail = json.loads(json.dumps(judge(None, times)))
    outcome = Outcome(Status(status), detail)
    assert (times_of(outcome), findings(outcome), outcome.passed) == (times, cliffs, not cliffs)


def test_a_suspected_cliff_earns_more_rounds():
    ours = iter([9, 3, 1, 0.5])
    assert timing.race(lambda _: next(ours), lambda _: 1) == (1, 1)


def test_a_run_is_clean_with_no_fault_and_under_one_cliff_in_a_hundred():
    def is_clean(*outcomes):
        return summary(dict(enumerate(outcomes))).is_clean

    assert is_clean(SLOW, *[LEVEL] * 100)
    assert not is_clean(SLOW, *[LEVEL] * 99)
    assert not is_clean(judge("wrong type", Times(1, 1, 1, 1)), *[LEVEL] * 200)
    assert not is_clean(Outcome(Status.CRASHED, "ended by SIGSEGV"), *[LEVEL] * 200)
    assert not is_clean(Outcome(Status.SKIPPED))


def test_shrinking_keeps_the_culprit_and_a_sweep_finds_its_edge():
    def has_culprit(program):
        return "softmax" in program.source()

    program = next(
        p
        for p in map(generate, range(100))
        if has_culprit(p) and len(list(p.main.all_steps())) == len(p.main.steps) > 3
    )
    shrunk, outcome = study.shrunk(program, SLOW, lambda p: SLOW if has_culprit(p) else LEVEL)
    assert (len(shrunk.main.steps), has_culprit(shrunk), outcome) == (1, True, SLOW)

    shape = shrunk.inputs[0].shape
    rows = list(study.sweep(shrunk, lambda p: SLOW if p.inputs[0].shape > shape else LEVEL))
    assert rows
    for row in rows:
        old, _, new = row.split()[:3]
        assert row.endswith("run cliff") == (int(new) > int(old))
