from importlib.metadata import version

import pytest

from tools import campaign
from tools.jax_tests import __main__ as runner
from tools.jax_tests import suite
from tools.jax_tests.job import Job

TEST_FILE = """
import os, unittest
import jax
from jax._src import test_util

ON_CPU = jax.default_backend() == "cpu"

class Sample(unittest.TestCase):
    def test_crashes(self):
        ON_CPU or os._exit(1)
    def test_fails_everywhere(self):
        self.fail()
    def test_known(self):
        self.assertTrue(ON_CPU)
    def test_mended(self):
        pass
    @unittest.skipUnless(ON_CPU, "not here")
    def test_skipped(self):
        pass
    @test_util.run_on_devices("cpu")
    def test_tagged(self):
        pass
"""


def test_each_way_to_fall_short_of_xla_is_reported(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(runner, "JAX_VERSION", version("jax"))
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/sample_test.py").write_text(TEST_FILE)
    known = tmp_path / "known.toml"
    known.write_text('[sample_test]\n"*_known" = "A reason."\n"Sample.test_mended" = "Another."')
    options = ["--state", str(tmp_path / "state"), "--known-failures", str(known)]

    assert runner.main([str(tmp_path), "sample_test", *options]) == 1
    assert [line.strip() for line in capsys.readouterr().out.splitlines()] == [
        "sample_test: 2 of the 5 tests that either backend passes, with 1 known failures",
        "1 crashed: exited with status #",
        "Sample.test_crashes",
        "1 skipped: not here",
        "Sample.test_skipped",
        "2 cases: 1 skipped, 1 crashed",
        "Sample.test_mended passes now: take it off the list of known failures",
        "oneapi, 5 cases: 2 passed, 1 skipped, 1 failed, 1 crashed",
        "XLA:CPU, on all that did not pass, 4 cases: 3 passed, 1 failed",
    ]


def test_a_known_failure_needs_a_reason(tmp_path):
    (tmp_path / "known.toml").write_text('[lax_test]\n"LaxTest.testOp" = ""')
    with pytest.raises(ValueError, match="a reason"):
        runner.known_failures.KnownFailures(tmp_path / "known.toml")


JOB_FILE = """
import unittest
import jax

class Sample(unittest.TestCase):
    def test_all_have_joined(self):
        self.assertEqual(jax.process_count(), 2)
    def test_one_fails(self):
        self.assertEqual(jax.process_index(), 0)
"""


def test_a_job_has_the_worst_outcome_of_its_processes(tmp_path):
    path = tmp_path / "tests/job_test.py"
    path.parent.mkdir()
    path.write_text(JOB_FILE)
    with Job(path, 2, lambda: campaign.jax_worker("oneapi", 120)) as job:
        statuses = [
            job.run_test(f"Sample.test_{name}").status for name in ("all_have_joined", "one_fails")
        ]
    assert statuses == ["passed", "failed"]


def test_the_whole_suite_leaves_out_other_vendors(tmp_path):
    (tmp_path / "pallas").mkdir()
    for name in ("api_test", "helper", "mosaic_test", "pallas/ops_test", "pallas/tpu_ops_test"):
        (tmp_path / f"{name}.py").touch()
    assert suite.files_in(tmp_path) == ["api_test", "pallas/ops_test"]
