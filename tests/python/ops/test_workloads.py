import pytest

from benchmarks.report import WORKLOADS
from benchmarks.speed import worst_error
from tests.python.ops.checks import run


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_gives_the_values_of_xla(name):
    fn, args, tolerance = WORKLOADS[name]()
    assert worst_error(run(fn, *args), run(fn, *args, platform="cpu")) <= tolerance
