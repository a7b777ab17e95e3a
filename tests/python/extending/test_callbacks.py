from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback
from jax.experimental.buffer_callback import buffer_callback

import jaxe
from tests.python.processes import EMULATED_MEMORY, run_script


def doubled(x):
    return jax.pure_callback(lambda x: np.asarray(x) * 2, x, x, vmap_method="sequential")


def test_a_callback_runs_under_every_transformation():
    x = jnp.arange(1.0, 4.0)
    assert jax.jit(jax.vmap(doubled))(x).tolist() == [2, 4, 6]
    assert lax.scan(lambda c, x: (doubled(c) + x, c), 0.0, x)[1].tolist() == [0, 1, 4]
    assert lax.while_loop(lambda x: doubled(x) < 100, doubled, 1.0) == 64
    assert [lax.cond(p, doubled, jnp.negative, 3.0) for p in (True, False)] == [6, -3]


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        jnp.int4,
        jnp.uint2,
        jnp.float4_e2m1fn,
        jnp.float8_e4m3b11fnuz,
        jnp.bfloat16,
        jnp.complex64,
    ],
)
def test_a_result_with_other_strides_arrives_row_major(dtype):
    matrix = (np.arange(35).reshape(5, 7) % 3).astype(dtype)
    views = [lambda x: x.T, lambda x: x.T[::-1], lambda x: x.T.copy()]
    result_type = jax.ShapeDtypeStruct((7, 5), dtype)
    program = jax.jit(
        lambda x, which: jax.pure_callback(
            lambda x, i: views[i](np.asarray(x)), result_type, x, which
        )
    )
    for which in (0, 1, 2, 0):
        assert np.asarray(program(matrix, which)).tobytes() == views[which](matrix).tobytes()


def test_effects_keep_their_order_and_may_keep_their_arguments():
    seen = []

    @jax.jit
    def program(start):
        lax.fori_loop(
            start, start + 3, lambda i, _: io_callback(seen.append, None, i, ordered=True), None
        )
        jax.debug.callback(seen.append, -start, ordered=True)

    for start in (10, 20):
        program(start)
    jax.effects_barrier()
    assert [int(value) for value in seen] == [10, 11, 12, -10, 20, 21, 22, -20]


def test_debug_print_checkify_and_dce_sink(capsys):
    jax.jit(lambda x: jax.debug.print("x is {}", x))(4)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 4\n"
    error, _ = jax.jit(checkify.checkify(jnp.log, errors=checkify.float_checks))(-1.0)
    assert "nan generated" in error.get()
    sink = jax.jit(lambda x: (lax.dce_sink(jnp.sin(x), prevent_mlir_dce=True), x)[1])
    assert sink(2.0) == 2
    assert "sine" in sink.lower(2.0).compile().as_text()


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_a_callback_may_use_the_same_device(on_another_thread):
    device = jax.devices()[0]

    def compute(x):
        x = jax.device_put(np.asarray(x), device)
        return np.asarray(jnp.sin(x) if on_another_thread else jax.jit(doubled)(x))

    def callback(x):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(compute, x).result(60) if on_another_thread else compute(x)

    program = jax.jit(lambda x: jax.pure_callback(callback, x, x))
    results = [program(1.0) for _ in range(40)]  # more than the stream holds
    np.testing.assert_allclose(results, np.sin(1) if on_another_thread else 2, rtol=1e-6)


def fail(_):
    raise KeyError("the user's own words")


@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (fail, "the user's own words"),
        (lambda _: np.zeros(4, np.float32), "Incorrect output shape"),
        (lambda _: np.zeros(3, np.int32), "Incorrect output dtype"),
    ],
)
def test_a_failure_reaches_the_caller_and_the_device_goes_on(callback, message):
    x = jnp.ones(3)
    failed = jax.jit(lambda x: jax.pure_callback(callback, x, x))(x)
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        np.asarray(failed + 1)
    assert doubled(x).tolist() == [2, 2, 2]


@pytest.mark.parametrize("command_buffer_compatible", [False, True])
def test_a_buffer_callback_gets_the_programs_own_memory(command_buffer_compatible):
    x = jnp.arange(4.0)
    seen = {}

    def callback(context, out, operand):
        seen.update(
            device=operand.__dlpack_device__(), writeable=(operand.writeable, out.writeable)
        )
        if EMULATED_MEMORY:
            assert context.stream != 0
            with pytest.raises(TypeError, match="device memory"):
                np.asarray(operand)
        else:
            assert np.asarray(operand).ctypes.data == x.unsafe_buffer_pointer()
            np.from_dlpack(out)[...] = np.from_dlpack(operand) + 1

    call = buffer_callback(callback, x, command_buffer_compatible=command_buffer_compatible)
    result = jax.jit(call)(x).block_until_ready()
    assert seen == {"device": (14, 0) if EMULATED_MEMORY else (1, 0), "writeable": (False, True)}
    assert EMULATED_MEMORY or result.tolist() == [1, 2, 3, 4]


def test_the_published_handlers_are_the_ones_that_run():
    handlers = jaxe.ffi_handlers()
    assert sorted(handlers) == [
        "dce_sink",
        "xla_buffer_python_gpu_callback",
        "xla_buffer_python_gpu_callback_cmd_buffer",
        "xla_ffi_partitioned_python_gpu_callback",
        "xla_ffi_python_gpu_callback",
    ]
    assert sorted(handlers["xla_ffi_python_gpu_callback"]) == ["execute", "instantiate"]
    assert "xla_ffi_python_gpu_callback" in jax.jit(doubled).lower(1.0).as_text()
    # Only the very same handler or type may be registered under a name again.
    jax.devices()
    ((name, registration),) = jaxe.ffi_types().items()
    assert (name, sorted(registration)) == ("GpuTransposePlanCache", ["type_id", "type_info"])
    jax.ffi.register_ffi_type(name, registration, platform="oneapi")
    for name, handler in handlers.items():
        jax.ffi.register_ffi_target(name, handler, platform="oneapi")


def test_exit_waits_for_a_print_that_is_still_queued():
    result = run_script(
        """
        import time
        jax.jit(lambda: jax.debug.callback(lambda: time.sleep(0.5)))()
        jax.jit(lambda: jax.debug.print("last words"))()
        """
    )
    assert result.stdout == "last words\n"
