"""The GPU's own algorithms give right values, in the launches and bytes of the known good ones."""

import pytest

from tests.python.processes import run_python


@pytest.mark.parametrize("target", ["dg2", "bmg"])
def test_the_plans_keep_their_limits(target):
    run_python("-m", "tools.gpu_plan", target)


@pytest.mark.parametrize("target", ["dg2", "generic"])
def test_the_algorithms_are_right(target):
    run_python("-m", "pytest", "-q", "tests/python/gpu/algorithm_cases.py", JAXE_TARGET=target)


def test_merged_and_guarded_launches_are_right(tmp_path):
    cases = "tests/python/gpu/launch_cases.py"
    run_python("-m", "pytest", "-q", cases, JAXE_TARGET="bmg", JAXE_DUMP_DIR=str(tmp_path))
