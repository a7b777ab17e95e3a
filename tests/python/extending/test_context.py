import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback

import jaxe

FLOAT = jax.ShapeDtypeStruct((), jnp.float32)


@pytest.fixture
def scaled(handlers):
    return jax.jit(handlers.call("scaled", FLOAT))


def test_one_executable_sees_each_blocks_data_and_none_outside(scaled):
    for factor in (2, 3):
        with jaxe.execution_context() as context:
            context.insert("scale", ctypes.c_float(factor))
            assert scaled(5.0) == 5 * factor
    with pytest.raises((RuntimeError, ValueError), match="holds no scale"):
        scaled(5.0).block_until_ready()


def test_threads_do_not_share_a_context(scaled):
    all_inside = threading.Barrier(4)

    def work(factor):
        with jaxe.execution_context() as context:
            context.insert("scale", ctypes.c_float(factor))
            all_inside.wait(60)
            return {float(scaled(1.0)) for _ in range(20)}

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize("factor", [2, -1])
def test_a_deleter_runs_once_after_the_execution_even_if_it_fails(scaled, factor):
    release, deleted = threading.Event(), []
    program = jax.jit(lambda: scaled(io_callback(lambda: np.float32(release.wait(60)), FLOAT)))
    with jaxe.execution_context() as context:
        context.insert("scale", ctypes.c_float(factor), lambda data: deleted.append(data.value))
        result = program()
    assert deleted == []
    release.set()
    if factor < 0:
        with pytest.raises((RuntimeError, ValueError), match="a negative scale"):
            result.block_until_ready()
        with pytest.raises((RuntimeError, ValueError), match="a negative scale"):
            jax.effects_barrier()
    else:
        assert result == factor
    assert deleted == [factor]


def test_native_code_fills_and_visits_the_same_context(handlers):
    destroyed = handlers.counter("scales_destroyed")
    with jaxe.execution_context() as outer, jaxe.execution_context() as inner:
        assert handlers.library.emplace_scale(ctypes.c_void_p(outer.address), ctypes.c_float(4))
        assert ctypes.c_float.from_address(outer.lookup("scale")).value == 4
        inner.insert(42, ctypes.c_float(0.5))
        assert handlers.call("summed", FLOAT)() == 4.5
    assert handlers.counter("scales_destroyed") == destroyed + 1


def test_mistakes_name_the_type(handlers):
    with jaxe.execution_context() as context:
        with pytest.raises(KeyError, match="holds no scale"):
            context.lookup("scale")
        context.insert("scale", 64)
        with pytest.raises(ValueError, match="already holds scale"):
            context.insert("scale", 128)
        with pytest.raises(ValueError, match="no FFI type is registered as 'missing'"):
            context.insert("missing", 64)
    with pytest.raises(ValueError, match="has ended"):
        context.insert(1, 64)
