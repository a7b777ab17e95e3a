from pathlib import Path

import pytest

from tests.python.processes import MANY_BARRIERS, run_python


@pytest.mark.parametrize("target", ["dg2", "bmg"])
def test_the_sample_passes_where_the_host_cannot_touch_device_memory(target):
    run_python(
        "-m",
        "pytest",
        "-q",
        "-m",
        "sample",
        Path(__file__).parent,
        JAXE_TARGET=target,
        **MANY_BARRIERS,
    )
