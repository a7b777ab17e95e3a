"""Intel's real GPU driver in capture mode, and the tools around it."""

import sys

from tests.python.gpu.legs import ROOT, python, run


def test_intels_driver_takes_a_workload_and_uses_xmx():
    output = python("-m", "tools.dry_run", "wave_stencil", "xmx", "--gpus", "dg2")
    assert "built and launched" in output
    assert "dpas for bf16, f16, int8" in output


def test_the_dry_run_of_a_newer_gpu_asks_for_the_newer_driver():
    output = python("-m", "tools.dry_run", "--gpus", "bmg", status=2, INTEL_DRIVER="")
    assert "INTEL_DRIVER" in output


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
