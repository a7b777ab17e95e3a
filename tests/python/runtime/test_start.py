import subprocess

import jax
import jax.experimental.topologies
import pytest

from tests.python.processes import run_script


def test_the_device_describes_itself():
    device = jax.devices()[0]
    assert device == jax.devices("oneapi")[0]
    assert (repr(device), str(device)) == ("OneapiDevice(id=0)", "oneapi:0")
    assert "oneapi" in device.client.platform_version
    assert device.core_count >= 1
    assert (device.process_index, device.local_hardware_id, device.local_id) == (0, 0, 0)
    assert (device.partition_index, device.process_index_in_partition) == (0, 0)
    assert "Intel" in device.device_vendor
    assert device.architecture in device.client.platform_version
    assert device.default_memory().kind == "device"
    kinds = [memory.kind for memory in device.addressable_memories()]
    assert kinds == ["device", "pinned_host", "unpinned_host"]


def test_a_cpu_device_is_not_the_default_unless_asked_for():
    result = run_script(
        """
        assert jax.devices()[0].platform == "cpu"
        x = jax.device_put(np.arange(3), jax.devices("oneapi")[0])
        assert (x + 1).tolist() == [1, 2, 3]
        """,
        JAX_PLATFORMS=None,
    )
    assert "experimental" not in result.stderr


def test_beside_intels_plugin_jax_works_and_one_line_says_why_jaxe_is_off(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/xla_oneapi.py").write_text("def initialize(): pass")
    result = run_script(
        f"""
        import jax_plugins
        jax_plugins.__path__ = [*jax_plugins.__path__, {str(tmp_path / "jax_plugins")!r}]
        assert jnp.arange(3).sum() == 3 and jax.default_backend() == "cpu"
        """,
        JAX_PLATFORMS=None,
    )
    assert result.stderr.count("jaxe is off: Intel's plugin") == 1


def test_a_bad_setting_is_named():
    result = run_script("jax.devices()", JAXE_MEMORY_LIMIT="lots", succeeds=False)
    assert 'JAXE_MEMORY_LIMIT="lots" is not valid' in result.stderr


def test_an_entry_that_is_not_implemented_says_its_name():
    with pytest.raises(NotImplementedError, match="PJRT_TopologyDescription_Create"):
        jax.experimental.topologies.get_topology_desc("any", "oneapi")


@pytest.mark.parametrize("keep", ["id", "ctypes.pythonapi.Py_IncRef"])
def test_exit_handlers_may_use_jax_and_an_endless_program_does_not_hold_up_exit(keep):
    """A result that is leaked keeps the client from being destroyed."""
    result = run_script(
        f"""
        import atexit, ctypes
        forever = jax.jit(lambda x: jax.lax.while_loop(lambda x: x[0, 0] < 2, jnp.sin, x))

        @atexit.register
        def last():
            print(jax.pure_callback(np.negative, jnp.int32(0), jnp.arange(3).sum()))
            {keep}(ctypes.py_object(forever(np.ones((512, 512), np.float32))))

        jax.devices()
        """
    )
    assert result.stdout == "-3\n"


@pytest.fixture
def old_tbb(tmp_path):
    """Under the name that the CPU runtime needs, without the functions."""
    (tmp_path / "tbb.c").write_text('const char* TBB_runtime_version(void) { return "old"; }')
    library = tmp_path / "libtbb.so.12"
    command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "tbb.c", "-o", library]
    subprocess.run(command, cwd=tmp_path, check=True)
    return str(library)


def test_the_cpu_device_works_beside_an_older_tbb(old_tbb):
    run_script(
        f"""
        import ctypes
        ctypes.CDLL({old_tbb!r})
        assert jnp.ones((300, 300)).sum() == 90_000 and "Oneapi" in repr(jax.devices())
        """
    )


def test_an_older_tbb_that_cannot_be_avoided_is_named(old_tbb):
    result = run_script("jax.devices()", LD_PRELOAD=old_tbb, succeeds=False)
    assert f"has loaded {old_tbb}, which is too old" in result.stderr
    assert "pip install" not in result.stderr
