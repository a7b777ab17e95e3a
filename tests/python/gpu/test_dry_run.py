"""Intel's real GPU driver in capture mode, and the tools around it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.python.gpu.legs import ROOT, python, run
from tools.dry_run.checks import FLOAT_MULTIPLY_ADD


def dry_run(arguments, status=0, **variables):
    variables = {"INTEL_DRIVER": "", **variables}
    return python("-m", "tools.dry_run", *arguments.split(), status=status, **variables)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_intels_driver_takes_a_workload_and_uses_xmx():
    output = dry_run("wave_stencil xmx --gpus dg2 --apis level_zero")
    assert "built and launched" in output
    assert "dpas for bf16, f16, int8" in output


def test_collectives_are_launched_on_two_cards():
    output = dry_run("collectives --gpus dg2 --cards 2")
    assert output.count("launched on 2 device(s)") == 2


@pytest.mark.parametrize("api", ["level_zero", "opencl"])
def test_each_gpu_is_recognised_and_rounds_its_quotients(api):
    output = dry_run(f"device division --apis {api} --timeout 120")
    assert output.count("the quotient is refined") == 3
    assert "6 cases: 6 passed" in output


@pytest.mark.parametrize(
    ("line", "refines"),
    [
        ("mad (16|M0)  r12.0<1>:f  r41.0<0;0>:f  r2.0<1;0>:f  -r54.0<1>:f", True),
        ("madm (16|M0)  r28.mme1:f  r34.nomme:f  r10.nomme:f  r26.mme0:f", True),
        ("(W) mad (1|M0)  r127.2<1>:ud  r127.2<0;0>:ud  r127.0<0;0>:uw  0xC0:uw", False),
        ("math.inv (16|M0)  r39.0<1>:f  r39.0<1;1,0>:f", False),
        ("mul (16|M0)  r2.0<1>:f  r35.0<1;1,0>:f  r39.0<1;1,0>:f", False),
    ],
)
def test_only_a_float_multiply_add_counts_as_refining_a_quotient(line, refines):
    assert bool(FLOAT_MULTIPLY_ADD.search(line)) == refines


def test_a_row_past_its_deadline_fails_and_the_next_one_runs():
    output = dry_run("device float64 --gpus pvc --apis level_zero --timeout 0.001", status=1)
    assert output.count("TIMED OUT: no answer in 0.001 s") == 2


def test_a_driver_that_cannot_start_fails_with_its_cause(tmp_path):
    script(tmp_path / "ocloc", "")
    script(tmp_path / "usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "echo no libm >&2; exit 127")
    output = dry_run("device --gpus bmg lnl --apis opencl", status=1, INTEL_DRIVER=str(tmp_path))
    assert output.count("CRASHED: the process ended with status 127\n    no libm") == 2


def test_the_dry_run_of_a_newer_gpu_asks_for_the_newer_driver():
    output = dry_run("--gpus bmg", status=2)
    assert "set INTEL_DRIVER=FOLDER" in output


def test_opencl_takes_the_gpu_where_ocloc_is_missing(tmp_path):
    (tmp_path / "libocloc.so").touch()
    text = """
import jax, jax.numpy as jnp
from jaxe import memory
jnp.arange(9).sum().block_until_ready()
print([(device.architecture, memory.devices()[device.id].api) for device in jax.devices()])
"""
    command = [ROOT / "tools/gpu-dry-run", "dg2", sys.executable, "-c", text]
    variables = {"ONEAPI_DEVICE_SELECTOR": "*:*", "LD_LIBRARY_PATH": str(tmp_path)}
    assert "[('dg2', 'opencl')]" in run(command, variables)


def package_whose_loader_says(text, folder):
    script(folder / "tree/usr/bin/ocloc-1", "")
    script(folder / "tree/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", text)
    (folder / "tree/DEBIAN").mkdir()
    (folder / "tree/DEBIAN/control").write_text(
        "Package: driver\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n"
    )
    subprocess.run(["dpkg-deb", "--build", folder / "tree", folder / "driver.deb"], check=True)


@pytest.fixture
def run_ci(tmp_path):
    """Runs .ci/run and tools/get-intel-driver, with stand-ins for apt and for every check."""

    def run_with(status, *, loader="echo 26.0", download="true", checks="true", lint="true"):
        package_whose_loader_says(loader, tmp_path)
        script(tmp_path / "tools/setup.sh", '[ "$1" != pythons ] || echo true')
        shutil.copy(ROOT / "tools/get-intel-driver", tmp_path / "tools")
        shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
        script(tmp_path / ".venv/bin/python", f'[ "$2" != tools.dry_run ] || {{ {checks}; }}')
        script(tmp_path / "build/newest/bin/python", "")
        script(tmp_path / "bin/make", f'[ "$1" != lint ] || {lint}')
        script(
            tmp_path / "bin/apt-get",
            f"""case "$*" in
  indextargets*) echo file:/mirror ;;
  *install*) cp driver.deb build/intel-driver/apt/cache/archives && {download} ;;
esac""",
        )
        return run([tmp_path / ".ci/run"], {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}, status)

    return run_with


def test_ci_runs_the_checks_under_the_fetched_driver(run_ci):
    output = run_ci(0, checks="echo checked with $4")
    assert "checked with build/intel-driver" in output
    assert output.splitlines()[-1].startswith("== Done")


def test_ci_goes_on_after_a_failed_download_and_says_so_last(run_ci):
    output = run_ci(0, download="false", checks="exit 9")
    assert "was not fetched: the download of the packages failed" in output
    assert output.splitlines()[-2].startswith("== Done")
    assert output.splitlines()[-1].startswith("NOT RUN")


def test_a_failed_download_hides_no_failed_check(run_ci):
    assert "NOT RUN" in run_ci(7, download="false", lint="exit 7")


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ({"checks": "echo it spills; exit 1"}, 1, "it spills"),
        ({"loader": "echo no libm >&2; exit 1"}, 2, "fetched, but cannot start: no libm"),
        (
            {"download": ": > build/intel-driver/apt/cache/archives/cut.deb"},
            2,
            "could not be unpacked",
        ),
    ],
)
def test_no_other_failure_passes_for_a_failed_download(run_ci, fault, status, cause):
    output = run_ci(status, **fault)
    assert cause in output
    assert "NOT RUN" not in output
    assert "not fetched" not in output
