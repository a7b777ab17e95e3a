import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxe
from tests.python.processes import run_script

ROW = jax.ShapeDtypeStruct((3,), jnp.float32)


def test_batches_stream_through_a_running_loop():
    infeed = jaxe.Infeed({"scale": np.int8(0), "x": ROW}, capacity=1)
    outfeed = jaxe.Outfeed((np.bool_(True), ROW), capacity=1)

    def step(index, total):
        batch = infeed.get()
        total += batch["x"] * batch["scale"]
        outfeed.put((index % 2 == 0, total))
        return total

    result = jax.jit(lambda: lax.fori_loop(0, 20, step, jnp.zeros(3)))()
    expected = np.zeros(3)
    for index in range(20):
        assert not result.is_ready()
        # The device makes this batch while the loop waits for it.
        infeed.put({"scale": index, "x": jnp.arange(3.0) + index})
        expected += (np.arange(3) + index) * index
        is_even, total = outfeed.get()
        assert is_even == (index % 2 == 0)
        np.testing.assert_array_equal(total, expected)
    np.testing.assert_array_equal(result, expected)


def test_equal_and_unused_reads_each_take_an_item_in_order():
    infeed = jaxe.Infeed(np.int32(0), capacity=4)
    for value in range(4):
        infeed.put(value)
    assert jax.jit(lambda: [infeed.get() for _ in range(3)][:0:-1])() == [2, 1]
    assert infeed.get() == 3


def test_a_wrong_item_is_refused():
    infeed, outfeed = jaxe.Infeed(ROW), jaxe.Outfeed(ROW)
    with pytest.raises(ValueError, match=r"takes float32\[3\], not float32\[4\]"):
        infeed.put(np.zeros(4, np.float32))
    with pytest.raises(ValueError, match=r"not int32\[3\]"):
        jax.jit(outfeed.put)(np.arange(3))
    with pytest.raises(ValueError, match="structure"):
        infeed.put([np.zeros(3, np.float32)])
    with pytest.raises(ValueError, match="not a oneAPI device"):
        outfeed.get(jax.devices("cpu")[0])
    with pytest.raises(ValueError, match="capacity"):
        jaxe.Infeed(ROW, capacity=0)


def test_each_side_waits_for_a_limited_time():
    infeed, outfeed = (kind(ROW, capacity=1, timeout=0.01) for kind in (jaxe.Infeed, jaxe.Outfeed))
    echo = jax.jit(lambda: (outfeed.put(row := infeed.get()), row))
    with pytest.raises(TimeoutError, match="outfeed has been empty"):
        outfeed.get()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"DEADLINE.*infeed .* empty"):
        jax.block_until_ready(echo())
    infeed.put(np.ones(3))
    with pytest.raises(TimeoutError, match="infeed has been full"):
        infeed.put(np.ones(3))
    jax.block_until_ready(echo())
    infeed.put(np.zeros(3))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"DEADLINE.*outfeed .* full"):
        jax.block_until_ready(echo())
    assert outfeed.get().tolist() == [1, 1, 1]
    infeed.put(np.zeros(3))
    jax.block_until_ready(echo())


def test_a_program_that_waits_ends_when_its_feed_closes_and_does_not_hold_up_exit():
    result = run_script(
        """
        import jaxe
        with jaxe.Infeed(0, timeout=None) as infeed:
            waiting = jax.jit(infeed.get)()
        with pytest.raises(jax.errors.JaxRuntimeError, match="closed"):
            waiting.block_until_ready()
        infeed = jaxe.Infeed(0, timeout=None)
        waiting = jax.jit(infeed.get)()
        """
    )
    assert "Exception" not in result.stderr
