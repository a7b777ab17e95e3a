import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest

X = np.arange(1000, dtype=np.float32)


def call_of(handlers, name):
    handler = jax.ffi.pycapsule(getattr(ctypes.CDLL(str(handlers)), f"{name}_handler"))
    jax.ffi.register_ffi_target(name, handler, platform="oneapi")
    return jax.ffi.ffi_call(name, X)


def test_the_stream_wraps_the_native_queue(handlers):
    np.testing.assert_array_equal(call_of(handlers, "inspect")(X), X)


def test_a_handlers_work_is_ordered_among_our_kernels(handlers):
    add_one = call_of(handlers, "add_one")
    result = jax.jit(lambda x: jax.lax.fori_loop(0, 3, lambda _, x: add_one(x * 2) * 3, x))(X)
    np.testing.assert_array_equal(result, ((X * 6 + 3) * 6 + 3) * 6 + 3)


def test_an_asynchronous_error_fails_only_its_own_program(handlers):
    with pytest.raises(jax.errors.JaxRuntimeError, match="the task's own words"):
        call_of(handlers, "fail_later")(X).block_until_ready()
    assert jnp.sum(call_of(handlers, "add_one")(X) - X) == X.size
