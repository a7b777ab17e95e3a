"""Large batches of kernels are shared with child processes, which the results never depend on."""

import os
import shutil
import textwrap
from pathlib import Path

import pytest

import jaxe
from tests.python.processes import run_script

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

PRELUDE = """
import os, signal, sys
from pathlib import Path

def run_many_kernels(first_size):
    xs = [np.arange(size, dtype=np.float32) for size in range(first_size, first_size + 24)]
    for x, y in zip(xs, jax.jit(lambda xs: [x[::-1] * 2 + 1 for x in xs])(xs)):
        np.testing.assert_array_equal(y, x[::-1] * 2 + 1)

def builders():
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, name, state, parent = path.read_text().split()[:4]
        except OSError:
            continue
        if (name, parent) == ("(jaxe-build)", str(os.getpid())) and state != "Z":
            found.append(int(pid))
    return found
"""


def run(script, cache=""):
    return run_script(PRELUDE + textwrap.dedent(script), JAXE_CACHE_DIR=cache).stdout


def test_children_are_kept_and_replaced_when_they_die():
    run("""
        assert jax.numpy.arange(3).sum() == 3
        assert builders() == []
        run_many_kernels(100)
        first = builders()
        run_many_kernels(200)
        assert first and builders() == first
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        run_many_kernels(300)
        run_many_kernels(400)
        assert builders() and not set(builders()) & set(first)
    """)


def test_what_children_built_comes_back_from_the_disk_cache(tmp_path):
    script = "run_many_kernels(100); run_many_kernels(200); print(len(builders()))"
    assert int(run(script, tmp_path)) > 0
    assert int(run(script, tmp_path)) == 0


@pytest.mark.parametrize("program", [None, "#!/bin/sh\nsleep 0.2\n"], ids=["missing", "failing"])
def test_builds_alone_without_a_working_child(tmp_path, program):
    package = shutil.copytree(Path(jaxe.__file__).parent, tmp_path / "jaxe")
    if program is None:
        (package / "jaxe-build").unlink()
    else:
        (package / "jaxe-build").write_text(program)
    run(f"""
        sys.path.insert(0, {str(tmp_path)!r})
        run_many_kernels(100)
        run_many_kernels(200)
        assert sys.modules["jaxe"].__file__.startswith(sys.path[0])
    """)
