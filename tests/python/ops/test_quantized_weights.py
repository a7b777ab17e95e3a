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


@pytest.mark.parametrize("rows", [(), (1,), (3,), (2, 2), (5,), (7,), (8,), (9,), (11,)])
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


@pytest.mark.parametrize("stored", [jnp.int4, jnp.uint4])
@pytest.mark.parametrize("group", [8, 16, 32, 128])
def test_inputs_of_any_magnitude_give_exact_sums(stored, group):
    x, codes, scales = arguments((4,), stored, "bfloat16", group)
    x = (x * 2.0 ** np.array([[-118], [-42], [0], [110]])).astype("bfloat16")
    weights = codes.astype(np.float32) * np.repeat(scales.astype(np.float32), group, 1)
    assert_matches(run(layer, x, codes, scales), x.astype(np.float32) @ weights.T)


@pytest.mark.parametrize("special", [np.inf, np.nan, 2.0**100])
def test_one_extreme_input_spares_the_other_rows_and_keeps_its_sign(special):
    x, codes, scales = arguments((2,), jnp.int4, "bfloat16", 32)
    x[0, 77] = special
    weights = codes.astype(np.float32) * np.repeat(scales.astype(np.float32), 32, 1)
    with np.errstate(invalid="ignore"):
        want = (x.astype(np.float64)[:, None] * weights).sum(2).astype(np.float32)
    assert_matches(run(layer, x, codes, scales), want)


def test_matrices_that_share_their_input_in_a_gated_layer():
    def gated(x, codes, scales):
        gate, up = layer(x, codes[0], scales[0]), layer(x, codes[1], scales[1])
        return jnp.maximum(gate, 0) + up

    x = whole(1, 576, dtype="bfloat16")
    codes = [integers(-8, 8, 1536, 576, seed=i).astype(jnp.int4) for i in range(2)]
    scales = [(2.0 ** integers(-2, 2, 1536, 18, seed=i)).astype("bfloat16") for i in range(2)]
    gate, up = (
        x.astype(np.float32) @ (c.astype(np.float32) * np.repeat(s.astype(np.float32), 32, 1)).T
        for c, s in zip(codes, scales, strict=True)
    )
    assert_matches(run(gated, x, codes, scales), np.maximum(gate, 0) + up)


@pytest.mark.parametrize("rows", [1, 2, 6, 10, 40])
@pytest.mark.parametrize(
    "stored", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3", "float8_e4m3fnuz", "float4_e2m1fn"]
)
def test_weights_in_small_floats(rows, stored):
    codes = (whole(256, 512) / 2).astype(getattr(jnp, stored))
    scales = (2.0 ** integers(-2, 2, 256, 4)).astype("bfloat16")
    x = whole(rows, 512, dtype="bfloat16")
    weights = codes.astype(np.float32) * np.repeat(scales.astype(np.float32), 128, 1)
    assert_matches(run(layer, x, codes, scales), x.astype(np.float32) @ weights.T)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("rows", range(2, 12))
@pytest.mark.parametrize(("outputs", "inputs"), [(512, 640), (259, 301)])
def test_a_few_rows_times_plain_weights(dtype, rows, outputs, inputs):
    def project(x, w, bias):
        return jnp.matmul(x, w.T, preferred_element_type=jnp.float32) + bias

    x, w = whole(rows, inputs, dtype=dtype), whole(outputs, inputs, dtype=dtype)
    want = x.astype(np.float32) @ w.astype(np.float32).T + whole(outputs)
    assert_matches(run(project, x, w, whole(outputs)), want)
