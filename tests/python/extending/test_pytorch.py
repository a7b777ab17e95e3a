import jax
import jax.numpy as jnp
import pytest

from tests.python.processes import EMULATED_MEMORY

# It is too large to install for every run of the tests.
torch = pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32", "bool"])
def test_tensors_cross_in_both_directions(dtype):
    tensor = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype))
    array = jnp.from_dlpack(tensor, device=jax.devices()[0])
    assert (array.dtype.name, array.tolist()) == (dtype, tensor.tolist())
    assert (array.unsafe_buffer_pointer() == tensor.data_ptr()) != EMULATED_MEMORY

    flipped = jnp.flip(array, 1)
    if EMULATED_MEMORY:
        flipped = jax.device_put(flipped, flipped.sharding.with_memory_kind("pinned_host"))
    back = torch.from_dlpack(flipped)
    assert back.data_ptr() == flipped.unsafe_buffer_pointer()
    assert torch.equal(back, tensor.flip(1))
