"""However its indices fall, a scatter on a GPU leaves no work-item a long chain of updates."""

import pytest

from tests.python.processes import run_python


@pytest.mark.parametrize("target", ["dg2", "generic"])
def test_the_cases_pass(target):
    run_python("-m", "pytest", "-q", "tests/python/gpu/scatter_cases.py", JAXE_TARGET=target)
