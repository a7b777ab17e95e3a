"""Matmuls of narrow types by a CPU's dot-product instructions: its own, and emulated ones."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import assert_matches, integers, run
from tests.python.processes import run_python, run_script


def full_range(*shape, dtype):
    if dtype == "bfloat16":
        return integers(-60, 61, *shape).astype(dtype)
    values = integers(jnp.iinfo(dtype).min, jnp.iinfo(dtype).max + 1, *shape).astype(dtype)
    values[0], values[:, 0] = values.min(), values.min()
    return values


@pytest.mark.parametrize(("m", "k", "n", "contracted"), [(37, 2051, 83, 1), (50, 66, 48, 0)])
@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("int8", "int8", "int32"),
        ("uint8", "int8", "int32"),
        ("int8", "uint8", "int32"),
        ("uint8", "uint8", "uint32"),
        ("int8", "int8", "int8"),
        ("int16", "int16", "int32"),
        ("uint4", "uint4", "int32"),
        ("bfloat16", "bfloat16", "float32"),
    ],
)
def test_sums_are_exact(left, right, result, m, k, n, contracted):
    a, b = full_range(m, k, dtype=left), full_range(n, k, dtype=right)
    want = (a.astype(np.int64) @ b.astype(np.int64).T).astype(result)
    numbers = ((contracted,), (contracted,)), ((), ())
    stored = (a, b) if contracted else (a.T.copy(), b.T.copy())
    got = run(lambda a, b: lax.dot_general(a, b, numbers, preferred_element_type=result), *stored)
    assert_matches(got, want)


def test_the_steps_of_bf16_and_vnni_instructions_on_any_cpu():
    large = __file__.replace("dot_instructions", "large_matmuls")
    chosen = "sums_are_exact or beyond_k or its_gradients or from_a_stack"
    run_python(
        *("-m", "pytest", "-q", __file__, large, "-k", chosen),
        JAXE_DEBUG="specialized,emulated,checked",
        JAXE_TARGET=None,
    )


def test_an_instruction_that_aborts_the_compiler_is_left_out(tmp_path):
    result = run_script(
        """
        x = jnp.full((64, 64), -128, jnp.int8)
        assert (jnp.dot(x, x.T + 1, preferred_element_type=jnp.int32) == 64 * 128 * 127).all()
        """,
        CL_CONFIG_CPU_TARGET_ARCH="corei7-avx",
        JAXE_CACHE_DIR=tmp_path,
        JAXE_TARGET=None,
    )
    assert "jaxe does not use AVX2 integer multiply-adds" in result.stderr
