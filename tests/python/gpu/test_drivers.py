"""Programs through Level Zero, and through OpenCL as for another vendor."""

import pytest

from tests.python.gpu.legs import POCL, python, stand_in
from tests.python.processes import MANY_BARRIERS

PRELUDE = """
import ctypes, jax, jax.numpy as jnp, numpy as np
def count(what):
    return ctypes.CDLL("libze_loader.so.1").stand_in_count(what.encode())
"""


def script(text, **variables):
    return python("-c", PRELUDE + text, **variables)


def test_the_sample_passes_through_level_zero():
    python("-m", "pytest", "-q", "-m", "sample", "tests/python/ops", **stand_in(**MANY_BARRIERS))


def test_the_self_test_passes_through_shared_virtual_memory():
    assert "loop: ok" in python("-m", "jaxe", "doctor", **POCL)


def test_gpus_are_the_default_and_share_built_kernels_through_the_disk(tmp_path):
    text = """
jax.config.update("jax_oneapi_visible_devices", "1,2")
first, second = jax.devices()
assert (first.id, first.device_kind, second.device_kind) == (1, "card 2", "card 3")
x = jax.device_put(jax.device_put(np.arange(5.0), first) * 2, second) + 1
assert x.tolist() == [1, 3, 5, 7, 9]
print("contexts", count("contexts"), "built", count("builds") > 0)
"""
    variables = stand_in(
        STAND_IN_GPUS="integrated,card,card,card", JAX_PLATFORMS="", JAXE_CACHE_DIR=str(tmp_path)
    )
    assert "contexts 2 built True" in script(text, **variables)
    assert "contexts 2 built False" in script(text, **variables)


def test_loops_are_replayed_with_each_call_s_own_arrays():
    text = """
def step(_, x):  # too large for the loop to become one kernel
    return x.T * 3 + x.sum(axis=0)
run = jax.jit(lambda x: jax.lax.fori_loop(0, 300, step, x))
kept = []
for seed in range(3):
    x = np.random.default_rng(seed).integers(0, 99, (384, 384), np.uint32)
    kept.append(run(x))
    for turn in range(300):
        x = step(turn, x).astype(np.uint32)
    np.testing.assert_array_equal(kept[-1], x)
assert count("replays") > count("recordings") > 0
"""
    script(text, **stand_in())


def test_a_lost_gpu_is_an_exception():
    text = """
try:
    jnp.arange(9).sum().block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print(error)
"""
    assert "UNAVAILABLE: the GPU was lost" in script(text, **stand_in(STAND_IN_LOST_AFTER="0"))


XMX = "intel_sub_group_bf16_bf16_matrix_mad_k16"


@pytest.mark.parametrize(
    ("builtin", "fault", "warning"),
    [
        (XMX, "wrong", "XMX on card 0: it gives wrong bf16 matmuls"),
        (XMX, "missing", "XMX on card 0: Level Zero could not build"),
        ("intel_sub_group_block_read8", "wrong", "local block reads on card 0: it gives wrong"),
    ],
)
def test_matmuls_do_without_a_faulty_feature(builtin, fault, warning):
    text = """
for side in (128, 256):
    x = np.random.default_rng(0).integers(-3, 4, (side, side))
    got = jnp.dot(*[x.astype(jnp.bfloat16)] * 2, preferred_element_type=jnp.float32)
    np.testing.assert_array_equal(got, x @ x)
"""
    faults = {"STAND_IN_FAULTY_BUILTIN": builtin, "STAND_IN_FAULT": fault}
    output = script(text, **stand_in(STAND_IN_DG2="1", JAXE_CACHE_DIR="", **faults))
    assert output.count("does not use") == 1
    assert f"does not use {warning}" in output


def test_the_memory_limit_is_what_other_programs_have_left():
    text = """
import os
print(jax.devices()[0].memory_stats()["bytes_limit"] >> 20)
jnp.ones(10 << 20).block_until_ready()
os.environ["STAND_IN_USABLE_MIB"] = "1"
kept = jnp.ones(1 << 20).block_until_ready()
print(jax.devices()[0].memory_stats()["pool_bytes"] >> 20)
"""
    assert script(text, **stand_in(STAND_IN_USABLE_MIB="100")).split() == ["100", "4"]


def test_a_launch_that_finds_no_memory_gets_the_cached_blocks():
    text = """
import pytest
jnp.ones(10 << 20).block_until_ready()
kept = jnp.ones(7 << 20)
assert kept.sum() == 7 << 20
with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
    (kept + 1).block_until_ready()
assert kept.sum() == 7 << 20
"""
    script(text, **stand_in(STAND_IN_BACKED_MIB="50"))


def test_another_library_s_gpu_array_is_viewed():
    python(
        "-m",
        "pytest",
        "-q",
        "tests/python/gpu/foreign_cases.py",
        **stand_in(STAND_IN_GPUS="card,card"),
    )


def test_only_float64_arithmetic_is_built_with_emulation():
    text = """
x = jnp.arange(3, dtype=jnp.float32)
assert (x * 2.0).tolist() == [0, 2, 4] and count("builds with emulation") == 0
assert (x.astype(float) / 3).tolist() == [0, 1 / 3, 2 / 3] and count("builds with emulation") > 0
"""
    current = stand_in(STAND_IN_DG2="1", STAND_IN_EXTENSIONS="cl_khr_integer_dot_product")
    script(text, JAX_ENABLE_X64="1", JAXE_CACHE_DIR="", **current)
