"""`python -m jaxe bench` from its command line to its report."""

import getpass
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jaxe import __main__ as command_line
from jaxe._bench import command
from tests.python.bench import faulty_rows

ROOT = Path(__file__).parents[3]
REAL = ["-m", "jaxe", "bench"]
FAULTY = ["-c", "from tests.python.bench import faulty_rows; faulty_rows.main()"]


@pytest.fixture
def bench(tmp_path):
    """Runs in an empty folder, and gives the printed report and the saved one."""

    def run(*arguments, status=0, file="jaxe-bench.json", **variables):
        environment = {**os.environ, "JAXE_TARGET": "", **variables}
        environment["PYTHONPATH"] = f"{ROOT}:{Path(command.__file__).parents[2]}"
        del environment["JAX_PLATFORMS"]
        result = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=400,
            check=False,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout, json.loads((tmp_path / file).read_text())

    return run


def statuses(saved):
    return {row["row"]: row["status"] for row in saved["rows"]}


def test_checks_and_times_the_cpu_device_and_keeps_an_earlier_report(bench, tmp_path):
    (tmp_path / "jaxe-bench.json").write_text("earlier")
    rows = ["whole_quotients", "math_f32", "matmul_f32"]
    printed, saved = bench(*REAL, *rows, JAXE_MEMORY_LIMIT="16M", file="jaxe-bench-2.json")
    assert (tmp_path / "jaxe-bench.json").read_text() == "earlier"
    assert statuses(saved) == dict.fromkeys([*rows, "peak_f32", "peak_bandwidth"], "ok")
    assert (saved["format"], saved["ending"], saved["peer"]["backend"]) == (1, "finished", "cpu")
    _, math, peak, _, matmul = saved["rows"]
    side = int(matmul["size"].split()[0])
    assert side <= 512  # the next would take more than a quarter of the memory
    assert matmul["rate"] == pytest.approx(2 * side**3 / matmul["seconds"])
    assert matmul["peak"] == {"kind": "measured", "of": "f32", "rate": peak["rate"], "is_own": True}
    assert matmul["peer"]["status"] == "ok"
    assert math["figures"]["ulps"]["div"] == 0.5
    for words in ("No GPU was used", "XLA:CPU", "% of measured f32", "Worst ulp"):
        assert words in printed

    manual = (ROOT / "docs/bench.md").read_text()
    fields = {*saved, *saved["device"], *saved["peer"], *matmul, *matmul["peak"], *matmul["peer"]}
    assert fields <= set(re.findall(r"`(\w+)`", manual))


def test_an_emulation_is_called_one_and_compared_with_nothing(bench):
    variables = {"JAXE_TARGET": "bmg", "JAXE_MEMORY_LIMIT": "16M"}
    printed, saved = bench(*REAL, "copy_to_host", "--output", "b.json", file="b.json", **variables)
    assert "emulation of `bmg` on a CPU" in printed
    assert (saved["emulated"], saved["peer"]) == (True, None)
    assert set(statuses(saved).values()) == {"ok"}


def test_a_fault_costs_its_own_row_only(bench):
    expected = {
        "first": "ok",
        "hangs": "timed out",
        "crashes": "crashed",
        "loses_the_gpu": "failed",
        "second": "ok",
    }
    printed, saved = bench(*FAULTY, *expected, "--timeout", "3", status=1)
    assert statuses(saved) == expected
    for words in ("no answer in 3 s", "ended by SIGSEGV", "the GPU was lost", "faulty_rows.py"):
        assert words in printed


def test_a_wrong_value_fails_the_command(bench):
    printed, saved = bench(*FAULTY, "is_wrong", status=1)
    assert statuses(saved) == {"is_wrong": "wrong"}
    assert "wrong: off by one" in printed


def test_a_row_grows_and_the_other_backends_fault_is_not_ours(bench):
    printed, saved = bench(*FAULTY, "grows")
    [row] = saved["rows"]
    assert (row["status"], row["size"], row["rate"]) == ("ok", "1048576 bytes", pytest.approx(1e9))
    assert row["peer"]["status"] == "wrong"
    assert "The other backend" in printed


def test_rows_beyond_the_budget_are_named(bench):
    printed, saved = bench(*FAULTY, "first", "--budget", "1e-9")
    assert statuses(saved) == {"first": "not run"}
    assert "ran out" in printed


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_an_interrupted_run_reports_what_is_done(bench, name):
    printed, saved = bench(*FAULTY, "first", "interrupts", "last", status=130, STOP_WITH=name)
    assert statuses(saved) == {"first": "ok", "interrupts": "not run", "last": "not run"}
    assert "interrupted in `interrupts`" in printed


def test_the_report_has_no_personal_data(bench, tmp_path):
    variables = {
        "USER": "alice",
        "LOGNAME": "alice",
        "HOME": str(tmp_path / "Alice Smith"),
        "JAXE_DUMP_DIR": "secret-project",
        "JAXE_MPI_LIBRARY": "/scratch/secret-project/libmpi.so.12",
        "NEO4J_PASSWORD": "hunter2",
    }
    printed, saved = bench(*FAULTY, "gossips", status=1, **variables)
    personal = ["alice", "Smith", "secret", "hunter2", faulty_rows.UUID, str(ROOT), sys.prefix]
    personal += [getpass.getuser(), socket.gethostname(), tmp_path.name]
    for text in (printed, json.dumps(saved)):
        assert "cannot write <path> for <user> on <host> in <path>, GPU-<id>" in text
        assert "<path>/libmpi.so.12" in text
        assert [word for word in personal if re.search(rf"(?<!\w){re.escape(word)}\b", text)] == []


def test_says_why_there_is_no_device(bench):
    printed, saved = bench(*REAL, status=1, JAXE_OPENCL_DRIVER="libnowhere.so")
    assert (saved["ending"], saved["device"]) == ("no device", None)
    assert "JAX has no oneapi device" in printed
    assert "libnowhere.so" in saved["problem"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matmul_f33"], "no row or section is called 'matmul_f33'"),
        (["--budget", "0"], "'0' is not a number of seconds"),
        (["--budget", "5min"], "'5min' is not a number of seconds"),
        (["--timeout", "nan"], "'nan' is not a number of seconds"),
        (["--device", "-1"], "'-1' is not a device's number"),
        (["--device", "99"], "there is no device 99, only 0 ("),
        (["--output", "."], "cannot create .: File exists"),
        (["--output", "nowhere/a.json"], "cannot create nowhere/a.json: No such file"),
    ],
)
def test_a_bad_option_is_named(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(command.__file__).parents[2]))
    monkeypatch.setattr(sys, "argv", ["jaxe", "bench", *arguments])
    with pytest.raises(SystemExit, match="2"):
        command_line.main()
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
