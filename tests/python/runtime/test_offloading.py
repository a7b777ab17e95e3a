import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

LAYERS, ROWS, WIDTH = 12, 256, 16
ACTIVATION_BYTES = ROWS * WIDTH * 4
SAVED_BYTES = (LAYERS - 1) * ACTIVATION_BYTES  # the first is an argument

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(LAYERS, WIDTH, WIDTH)).astype(np.float32) / 4
INPUT = RNG.normal(size=(ROWS, WIDTH)).astype(np.float32)


def gradient(policy, unroll):
    def layer(x, weights):
        return jnp.tanh(checkpoint_name(x, "x") @ weights), None

    def loss(weights, x):
        return lax.scan(jax.checkpoint(layer, policy=policy), x, weights, unroll=unroll)[0].sum()

    return jax.jit(jax.grad(loss)).lower(WEIGHTS, INPUT).compile()


@pytest.mark.parametrize("unroll", [False, True])
def test_offloaded_activations_leave_the_device(unroll):
    policies = jax.checkpoint_policies
    kept = gradient(policies.save_only_these_names("x"), unroll)
    policy = policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["x"],
        offload_src="device",
        offload_dst="pinned_host",
    )
    offloaded = gradient(policy, unroll)
    np.testing.assert_allclose(offloaded(WEIGHTS, INPUT), kept(WEIGHTS, INPUT), 1e-4, 1e-4)
    before, after = kept.memory_analysis(), offloaded.memory_analysis()
    assert before.host_temp_size_in_bytes == 0
    assert after.host_temp_size_in_bytes >= SAVED_BYTES
    assert (
        after.temp_size_in_bytes <= before.temp_size_in_bytes - SAVED_BYTES + 2 * ACTIVATION_BYTES
    )


def test_state_that_lives_on_the_host_is_updated_through_the_device():
    on_host = jnp.zeros(1).sharding.with_memory_kind("pinned_host")

    def update(state, x):
        state = jax.device_put(state, jax.memory.Space.Device) * 2 + x
        return jax.device_put(state, jax.memory.Space.Host)

    step = jax.jit(update, donate_argnums=0, out_shardings=on_host)
    state = jax.device_put(INPUT, on_host)
    for _ in range(2):
        state = step(state, 1.0)
    assert state.sharding.memory_kind == "pinned_host"
    np.testing.assert_array_equal(state, (INPUT * 2 + 1) * 2 + 1)
