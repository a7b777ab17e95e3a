"""The CPU device calls kernels directly only after a child process has done so and survived."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jaxe
from tests.python.processes import run_script

WARNING = "kernels through a queue"
COMPUTE = """
x = np.arange(300 * 300, dtype=np.float32).reshape(300, 300) % 5
compute = lambda x: (x @ x + 1).max(axis=0)
np.testing.assert_array_equal(jax.jit(compute)(x), compute(x))
"""
SURVEY = """
from jaxe import _doctor
print(_doctor._survey()[-1].text)
"""


@pytest.fixture(scope="module")
def use_faulty_runtime(tmp_path_factory):
    """The lines of a script that make jaxe find it first."""
    prefix = tmp_path_factory.mktemp("faulty")
    (prefix / "lib").mkdir()
    source = Path(__file__).with_name("faulty_runtime.c")
    real = f'-DREAL="{sys.prefix}/lib/libintelocl.so"'
    library = prefix / "lib/libintelocl.so"
    subprocess.run(["cc", "-shared", "-fPIC", real, source, "-o", library, "-ldl"], check=True)
    return f"from jaxe import _library\n_library.add_search_prefix({bytes(prefix)!r})\n"


@pytest.fixture
def package(tmp_path):
    """A copy whose jaxe-build a test may damage."""
    return shutil.copytree(Path(jaxe.__file__).parent, tmp_path / "jaxe")


def run_copy(package):
    script = f"import sys\nsys.path.insert(0, {str(package.parent)!r})\n{COMPUTE}{SURVEY}"
    return run_script(script, JAXE_CACHE_DIR=package.parent / "cache")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "crashed or hung"),
        ("hang", "crashed or hung"),
        ("idle", "wrong values"),
        ("error", "could not find the code"),
        ("absent", "does not give out"),
    ],
)
def test_a_queue_takes_over_from_faulty_calls(use_faulty_runtime, fault, reason):
    result = run_script(use_faulty_runtime + COMPUTE + SURVEY, FAULT=fault, JAXE_CACHE_DIR="")
    assert result.stderr.count(WARNING) == 1
    assert reason in result.stderr
    assert reason in result.stdout


def test_a_parallel_grid_runs_in_order_through_a_queue(use_faulty_runtime):
    script = """
from tests.python.pallas.test_parallel_grids import matmul
x = np.arange(256 * 256, dtype=np.float32).reshape(256, 256) % 5
np.testing.assert_array_equal(jax.jit(matmul)(x, x), x @ x)
"""
    result = run_script(use_faulty_runtime + script, FAULT="absent", JAXE_CACHE_DIR="")
    assert WARNING in result.stderr


def test_a_fault_is_remembered_for_that_runtime_alone(use_faulty_runtime, tmp_path):
    for fault in ("idle", "crash"):
        result = run_script(use_faulty_runtime + COMPUTE, FAULT=fault, JAXE_CACHE_DIR=tmp_path)
        assert "wrong values" in result.stderr
    assert "called directly" in run_script(COMPUTE + SURVEY, JAXE_CACHE_DIR=tmp_path).stdout


def test_a_warm_start_needs_no_child(package):
    for _ in range(2):
        result = run_copy(package)
        assert "called directly" in result.stdout
        assert WARNING not in result.stderr
        (package / "jaxe-build").unlink(missing_ok=True)


@pytest.mark.parametrize("program", [None, "#!/bin/sh\nexit 1\n"], ids=["missing", "failing"])
def test_a_child_that_does_not_run_is_not_held_against_the_runtime(package, program):
    child = package / "jaxe-build"
    working = child.rename(package / "working")
    if program:
        child.write_text(program)
        child.chmod(0o700)
    assert "did not run" in run_copy(package).stderr
    working.replace(child)
    assert "called directly" in run_copy(package).stdout
