from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax.extend import xla
from jaxlib import _hlo

from tests.python.processes import run_python

BEFORE, AFTER = xla.PipelineStage.PRE_SCHEDULER, xla.PipelineStage.POST_SCHEDULER
X = np.array([0.5, 1, 2], np.float32)
parse = _hlo.HloModule.from_serialized_hlo_module_proto


@pytest.fixture
def register():
    registered = []

    def add(transform, stage, name="under_test", platforms="oneapi"):
        xla.register_hlo_module_transformation(
            transform, name=name, stage=stage, platforms=platforms
        )
        registered.append((name, stage))

    yield add
    for name, stage in registered:
        xla.clear_hlo_module_transformation(name, stage)


def renaming(old, new):
    def transform(serialized):
        text = parse(serialized).to_string().replace(f" {old}(", f" {new}(")
        return _hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()

    return transform


def fresh_sine():
    return jax.jit(lambda x: jnp.sin(x) * 2)(X)


@pytest.mark.parametrize("stage", [BEFORE, AFTER])
def test_passes_run_in_order_until_cleared(register, stage):
    np.testing.assert_allclose(fresh_sine(), np.sin(X) * 2, rtol=1e-5)
    register(renaming("sine", "cosine"), stage, "first")
    register(renaming("cosine", "negate"), stage, "second")
    np.testing.assert_array_equal(fresh_sine(), -X * 2)
    assert xla.clear_hlo_module_transformation("second", stage)
    assert not xla.clear_hlo_module_transformation("second", stage)
    np.testing.assert_allclose(fresh_sine(), np.cos(X) * 2, rtol=1e-5)


def test_only_the_second_stage_has_a_schedule_and_other_platforms_are_left_alone(register):
    seen = []
    register(lambda module: seen.append(("after", parse(module).schedule() is not None)), AFTER)
    register(lambda module: seen.append(("before", parse(module).schedule() is not None)), BEFORE)
    register(lambda _: seen.append("cpu"), BEFORE, "elsewhere", "cpu")
    fresh_sine()
    assert seen == [("before", False), ("after", True)]


def test_a_changed_order_is_the_one_that_runs(register):
    def swap_calls(serialized):
        module = parse(serialized)
        schedule = module.schedule()
        (entry,) = module.make_nonfusion_computations()
        order = schedule.sequence(entry)
        first, second = (i for i, op in enumerate(order) if op.opcode == _hlo.HloOpcode.kCustomCall)
        order.insert(second, order.pop(first))
        schedule.set_sequence(entry, order)
        schedule.verify()
        module.set_schedule(schedule)
        return module.as_serialized_hlo_module_proto()

    def order_of_calls():
        seen = []
        jax.jit(lambda: [io_callback(lambda n=name: seen.append(n), None) for name in "ab"])()
        jax.effects_barrier()
        return seen

    usual = order_of_calls()
    register(swap_calls, AFTER)
    assert order_of_calls() == usual[::-1] != usual


def fail(_):
    raise ValueError("the user's own words")


@pytest.mark.parametrize("stage", [BEFORE, AFTER])
@pytest.mark.parametrize(("transform", "message"), [(fail, "own words"), (lambda m: m[:40], "")])
def test_a_bad_pass_fails_that_compile_by_name(register, stage, transform, message):
    register(transform, stage, "faulty")
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"(?s)faulty.*{message}"):
        fresh_sine()
    xla.clear_hlo_module_transformation("faulty", stage)
    np.testing.assert_allclose(fresh_sine(), np.sin(X) * 2, rtol=1e-5)


def test_the_example_calls_handlers_and_replaces_an_op():
    example = Path(__file__).parents[3] / "examples/extending/own_kernels.py"
    assert run_python(example).stdout.splitlines() == [
        "called: [-1.0, 0.5, 1.0]",
        "amplified: [-20.0, 5.0, 30.0]",
        "replaced: [-1.0, 2.0, 3.0]",
    ]
