"""A few rows times weights that are stored in few bits, with a scale for each row or group."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.python.ops.checks import PLATFORM, assert_matches, integers, run, whole

OUTPUTS, INPUTS = 203, 384


def layer(x, codes, scales):
    groups = codes.astype(x.dtype).reshape(*scales.shape, -1) * scales[..., None]
    return jnp.matmul(x, groups.reshape(codes.shape).T, preferred_element_type=jnp.float32)


def arguments(rows, stored, dtype, group):
    info = jnp.iinfo(stored)
    codes = integers(info.min, info.max + 1, OUTPUTS, INPUTS).astype(stored)
    scales = (2.0 ** integers(-2, 2, OUTPUTS, INPUTS // group)).astype(dtype)
    return whole(*rows, INPUTS, dtype=dtype), codes, scales


@pytest.mark.parametrize("rows", [(), (1,), (3,), (2, 2), (9,)])
@pytest.mark.parametrize(
    ("stored", "dtype", "group"),
    [
        pytest.param(jnp.int4, "bfloat16", 32, marks=pytest.mark.sample),
        (jnp.uint4, "float16", 12),
        (jnp.uint4, "float32", 24),
        (jnp.int8, "bfloat16", INPUTS),
        (jnp.int2, "float32", 128),
    ],
)
def test_whole_numbers_give_exact_sums(rows, stored, dtype, group):
    x, codes, scales = arguments(rows, stored, dtype, group)
    weights = codes.astype(np.float32) * np.repeat(scales.astype(np.float32), group, 1)
    assert_matches(run(layer, x, codes, scales), x.astype(np.float32) @ weights.T)


@pytest.mark.parametrize("rows", [(1,), (4,), (40,)])
def test_the_weights_are_not_written_out(rows):
    args = jax.device_put(arguments(rows, jnp.int4, "bfloat16", 32), jax.devices(PLATFORM)[0])
    use = jax.jit(layer).lower(*args).compile().memory_analysis()
    assert use.temp_size_in_bytes < OUTPUTS * INPUTS
