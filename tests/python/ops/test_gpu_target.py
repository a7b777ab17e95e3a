import os
import subprocess
import sys
from pathlib import Path


def test_the_sample_passes_where_the_host_cannot_touch_device_memory():
    """The target is fixed when the plugin starts, so the sample runs in a process of its own."""
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "sample", str(Path(__file__).parent)],
        env={**os.environ, "JAXE_TARGET": "dg2"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
