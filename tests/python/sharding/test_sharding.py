"""The number of devices is fixed when the plugin starts, so the cases run in their own process."""

from pathlib import Path

from tests.python.processes import run_python, run_script

HERE = Path(__file__).parent
FOUR_DEVICES = {"JAXE_CPU_DEVICES": 4, "JAX_NUM_CPU_DEVICES": 4}


def test_the_cases_pass():
    run_python("-m", "pytest", "-q", *HERE.glob("*_cases.py"), **FOUR_DEVICES)


def test_collectives_work_where_no_device_can_touch_the_memory_of_another():
    cases = HERE / "collective_cases.py"
    run_python("-m", "pytest", "-q", cases, "-m", "sample", JAXE_TARGET="dg2", **FOUR_DEVICES)


def test_a_process_may_end_in_the_middle_of_collectives():
    script = """
        def forever(x):
            return jax.lax.while_loop(lambda x: x < 1, lambda x: jax.lax.psum(x, "i") * 0, x)

        running = jax.pmap(forever, "i")(np.zeros(4))
        assert not running.is_ready()
    """
    run_script(script, **FOUR_DEVICES)


def test_passes_that_are_registered_before_the_plugin_starts_apply_once():
    script = """
        from jax.extend import xla
        from jaxlib import _hlo

        seen = []

        def renaming(names):
            def transform(serialized):
                text = _hlo.HloModule.from_serialized_hlo_module_proto(serialized).to_string()
                seen.extend(old for old in names if f" {old}(" in text)
                for old, new in names.items():
                    text = text.replace(f" {old}(", f" {new}(")
                return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
            return transform

        register = xla.register_hlo_module_transformation
        register(renaming({"cosine": "negate", "sine": "cosine"}), name="everywhere")
        register(renaming({"exponential": "abs"}), name="not_for_us", platforms="cpu")
        x = np.arange(8, dtype=np.float32)
        sharded = jax.device_put(x, jax.NamedSharding(jax.make_mesh((4,), ("i",)), jax.P("i")))
        result = jax.jit(lambda x: (jnp.sin(x) + jnp.exp(x)).sum())(sharded)
        np.testing.assert_allclose(result, (np.cos(x) + np.exp(x)).sum(), rtol=1e-6)
        assert seen.count("sine") == 1 and "cosine" not in seen, seen
    """
    run_script(script, **FOUR_DEVICES)
