"""Intel's real GPU driver builds and launches the libraries' kernels. Nothing executes."""

import ctypes
import sys

import pytest

from tests.python.gpu.legs import ROOT, run

SCRIPT = """
import ctypes, sys, jax, jax.numpy as jnp, numpy as np
from sycl.tests.routines import routines_in

def convolve(x, w):
    return jax.lax.conv(x, w, (2, 2), "SAME").sum()

def mix(x, image, kernel):
    gradients = jax.value_and_grad(convolve, (0, 1))(image, kernel)
    return x @ x, jnp.fft.rfft(x), jax.lax.linalg.triangular_solve(x, x), gradients

arrays = [np.ones(dims, np.float32) for dims in [(512, 512), (16, 64, 32, 32), (64, 64, 3, 3)]]
print("routines:", *sorted(routines_in(mix, *arrays)))
jax.block_until_ready(jax.jit(mix)(*arrays))

handler = jax.ffi.pycapsule(ctypes.CDLL(sys.argv[1]).inspect_handler)
jax.ffi.register_ffi_target("inspect", handler, platform="oneapi")
jax.ffi.ffi_call("inspect", arrays[0])(arrays[0]).block_until_ready()
"""


def dry_run(driver, handlers, status=0):
    command = [ROOT / "tools/gpu-dry-run", "dg2", sys.executable, "-c", SCRIPT, handlers]
    variables = {"ONEAPI_DEVICE_SELECTOR": f"{driver}:gpu", "JAXE_LIBRARIES": "auto"}
    return run(command, variables, status)


def test_through_opencl(handlers):
    output = dry_run("opencl", handlers)
    assert "routines: convolution deconvolution fft matmul trsm weights_gradient\n" in output


def test_through_level_zero_or_else_without_a_crash(handlers):
    if hasattr(ctypes.CDLL("libze_loader.so.1"), "zeInitDrivers"):
        # oneDNN needs a newer driver than some systems have.
        routines = dry_run("level_zero", handlers).partition("routines:")[2].split()
        assert {"fft", "trsm"} <= set(routines)
        assert {"gemm", "matmul"} & set(routines)
    else:
        output = dry_run("level_zero", handlers, status=1)
        assert "routines:\n" in output
        assert (
            output.count("loader is too old for SYCL") == 2
        )  # the warning, and the handler's error


EVERY_TYPE = """
import jax, jax.numpy as jnp, numpy as np
from sycl.tests.routines import routines_in

def mix(x, image, kernel):
    convolve = lambda x, w: jax.lax.conv(x, w, (2, 2), "SAME").sum()
    return x @ x, jax.value_and_grad(convolve, (0, 1))(image, kernel)

has_float64 = jax.devices()[0].architecture != "dg2"
jax.config.update("jax_enable_x64", has_float64)
for dtype in ["float16", "bfloat16", "float32"] + ["float64"] * has_float64:
    arrays = [np.ones(dims, dtype) for dims in [(512, 512), (16, 64, 32, 32), (64, 64, 3, 3)]]
    found = routines_in(mix, *arrays)
    assert found == {"matmul", "convolution", "deconvolution", "weights_gradient"}, (dtype, found)
    jax.block_until_ready(jax.jit(mix)(*arrays))
    print(dtype, "ran")
"""


@pytest.mark.parametrize("gpu", ["dg2", "pvc", "bmg"])
def test_onednn_takes_every_type_with_the_current_driver(gpu):
    variables = {
        "INTEL_DRIVER": str(ROOT / "build/intel-driver"),
        "JAXE_LIBRARIES": "auto",
        "ONEAPI_DEVICE_SELECTOR": "level_zero:gpu",
        # The newer adapter makes memory resident, which capture mode cannot do.
        "SYCL_UR_USE_LEVEL_ZERO_V2": "0",
    }
    output = run([ROOT / "tools/gpu-dry-run", gpu, sys.executable, "-c", EVERY_TYPE], variables, 0)
    assert output.count(" ran\n") == (3 if gpu == "dg2" else 4)
