import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

from tests.python.processes import EMULATED_MEMORY, run_script

increment = jax.jit(lambda x: x + 1, donate_argnums=0)


def ones(count=1000):
    return jax.device_put(np.ones(count, np.float32))


def test_a_donated_argument_is_deleted_and_its_memory_reused():
    array = ones()
    address = array.unsafe_buffer_pointer()
    result = increment(array)
    assert array.is_deleted()
    assert result.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(result, 2)
    with pytest.raises((RuntimeError, ValueError), match="deleted"):
        increment(array)


def test_donating_an_argument_that_is_passed_twice_is_refused():
    array = ones()
    with pytest.raises((RuntimeError, ValueError), match="passed more than once"):
        jax.jit(jnp.add, donate_argnums=0)(array, array)
    np.testing.assert_array_equal(array, 1)


def test_dispatch_does_not_wait_and_a_donation_spares_a_pending_reader():
    release = threading.Event()
    wait = jax.jit(lambda: io_callback(lambda: np.float32(release.wait(60)), jnp.float32(0)))
    add = jax.jit(jnp.add)
    array = ones()
    reader = add(array, wait())
    donated = increment(array)
    np.testing.assert_array_equal(donated, 2)
    assert not reader.is_ready()
    release.set()
    np.testing.assert_array_equal(reader, 2)


def test_a_long_chain_of_donations_holds_no_more_memory_and_takes_no_page_faults():
    array = increment(increment(ones(1 << 20))).block_until_ready()
    held = array.device.memory_stats()["pool_bytes"]
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(200):
        array = increment(array)
    array.block_until_ready()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 200
    assert array.device.memory_stats()["pool_bytes"] == held
    np.testing.assert_array_equal(array, 203)


def test_threads_compile_run_and_donate_at_once():
    def work(seed):
        step = jax.jit(lambda x: x * 2 % 1001 + seed % 2, donate_argnums=0)
        array, expected = jax.device_put(np.arange(50_000) + seed), np.arange(50_000) + seed
        for _ in range(30):
            array, expected = step(array), expected * 2 % 1001 + seed % 2
        return np.array_equal(array, expected)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(8)))


def test_kernels_leave_the_callers_float_mode_alone():
    square = jax.jit(jnp.square)
    tiny = np.float32(1e-20)
    for _ in range(5):  # the later calls run on this thread
        assert square(tiny) == 0
    assert tiny * tiny > 0


def test_programs_without_arguments_results_or_elements_run():
    assert jax.jit(lambda: jnp.int32(7))() == 7
    assert jax.jit(lambda x: None)(1.0) is None
    assert jax.jit(lambda x: x + 1)(jnp.zeros((0, 3))).shape == (0, 3)


def test_a_compiled_program_describes_itself():
    compiled = (
        jax.jit(lambda x, y: jnp.sin(x) + y, donate_argnums=0).lower(ones(), ones()).compile()
    )
    assert "sine" in compiled.as_text()
    memory = compiled.memory_analysis()
    sizes = memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.alias_size_in_bytes
    assert sizes == (8000, 4000, 4000)
    assert compiled.cost_analysis()["flops"] >= 2000


def test_a_mesh_of_one_device_works():
    mesh = jax.make_mesh((1,), ("i",))
    with jax.set_mesh(mesh):
        array = jax.device_put(np.arange(4.0), jax.P("i"))
        total = jax.shard_map(
            lambda x: jax.lax.psum(x, "i") + jax.lax.axis_index("i"), out_specs=jax.P("i")
        )
        result = jax.jit(total)(array * 2)
    assert result.sharding.is_equivalent_to(array.sharding, 1)
    assert result.tolist() == [0, 2, 4, 6]


def test_stateful_random_numbers_differ_between_runs():
    draw = jax.jit(lambda: jax.lax.rng_uniform(0.0, 1.0, (8,)))
    assert not np.array_equal(draw(), draw())


def test_the_memory_limit_raises_and_spares_live_arrays():
    run_script(
        """
        kept = jnp.ones(1 << 20)
        with pytest.raises(Exception, match="RESOURCE_EXHAUSTED.*67108864.*limit of 33554432"):
            (jnp.ones(16 << 20) + 1).block_until_ready()
        for count in (6, 5, 6):  # each fits only once the one before has left the cache
            assert jax.device_put(np.ones(count << 20, np.float32))[-1] == 1
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 300, lambda i, s: s + (x * s).sum(), 0.0))
        # The first array is free only when the program is over.
        pending = slow(jax.device_put(np.ones(5 << 20, np.float32)))
        assert jax.device_put(np.ones(5 << 20, np.float32))[-1] == 1 and pending == 0
        assert kept.sum() == 1 << 20
        assert kept.device.memory_stats()["peak_pool_bytes"] <= 32 << 20
        """,
        JAXE_MEMORY_LIMIT=" 32 MiB",
    )


def test_several_devices_have_their_own_shareable_memory():
    run_script(
        """
        import jaxe
        devices = jax.devices()
        assert [device.id for device in devices] == [0, 1, 2]
        array = np.arange(5)
        for device in devices:
            array = jax.device_put(array, device) + 1
            assert array.device == device
            assert jaxe.get_device_ordinal(array.unsafe_buffer_pointer()) == device.id
        assert array.tolist() == [3, 4, 5, 6, 7]
        assert "memfd:jaxe" in open("/proc/self/maps").read()
        """,
        JAXE_CPU_DEVICES=3,
        JAXE_SHAREABLE_MEMORY="true",
    )


def test_the_host_faults_on_emulated_device_memory():
    script = "import ctypes; print(ctypes.string_at((x := jnp.ones(4)).unsafe_buffer_pointer(), 4))"
    run_script(script, succeeds=not EMULATED_MEMORY)
