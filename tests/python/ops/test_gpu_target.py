from pathlib import Path

from tests.python.processes import run_python


def test_the_sample_passes_where_the_host_cannot_touch_device_memory():
    run_python("-m", "pytest", "-q", "-m", "sample", Path(__file__).parent, JAXE_TARGET="dg2")
