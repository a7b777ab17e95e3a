import gc
import logging

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from jaxe import _sycl
from tests.python.processes import EMULATED_MEMORY, run_script

INTEGER = jax.ShapeDtypeStruct((), jnp.int32)
DTYPES = ["bool", "int8", "uint16", "int32", "uint64", "float16", "bfloat16", "float32", "float64"]
DTYPES += ["complex64", "complex128", "float8_e4m3fn", "float8_e5m2"]


@pytest.mark.parametrize("platform", ["oneapi", "ONEAPI", "cpu"])
def test_any_number_of_buffers_of_any_dtype_pass(handlers, platform):
    with jax.enable_x64():
        arrays = [np.arange(6).astype(getattr(ml_dtypes, name, name)) for name in DTYPES]
        arrays += [np.zeros((0, 2), np.float32), np.float32(5)]
        results = handlers.call("copy", arrays, platform=platform)(*arrays)
    for result, array in zip(results, arrays, strict=True):
        assert (result.dtype, np.asarray(result).tobytes()) == (array.dtype, array.tobytes())


@pytest.mark.parametrize(("dtype", "count"), [(jnp.int4, 7), (jnp.uint2, 15)])
def test_narrow_elements_are_packed_as_on_xla_cpu(handlers, dtype, count):
    narrow, packed = (np.arange(count + 1) % 3).astype(dtype), np.zeros(4, np.uint8)
    to_bytes = jax.jit(
        lambda x: handlers.call("copy", packed, platform="cpu")(x, bytes=np.int64(4))
    )
    from_bytes = handlers.call("copy", narrow[:count])
    with jax.default_device(jax.devices("cpu")[0]):
        expected = np.asarray(to_bytes(narrow))
    np.testing.assert_array_equal(to_bytes(narrow), expected)
    np.testing.assert_array_equal(from_bytes(expected, bytes=np.int64(4)), narrow[:count])


def test_tokens_pass(handlers):
    def program(x):
        token = jax.lax.create_token()
        return handlers.call("copy", (jax.typeof(token), x), has_side_effect=True)(token, x)[1]

    assert jax.jit(program)(3.0) == 3


class HashableDict(dict):
    def __hash__(self):
        return hash(tuple(self.items()))


def test_every_kind_of_attribute_arrives(handlers):
    result = handlers.call("attributes", np.zeros(8, np.float32))(
        flag=True,
        small=np.int8(-3),
        large=np.uint64(7 << 60),
        real=0.25,
        text='two "words"',
        array=np.array([1, 2, 4], np.float32),
        range={"low": np.int32(2), "high": np.int32(11)},
        nested={"inner": HashableDict(value=np.float32(1.5))},
    )
    assert result.tolist() == [1, -3, 7, 0.25, 1, 7, 9, 1.5]


def test_layouts_are_honoured(handlers):
    matrix = np.arange(6, dtype=np.float32).reshape(2, 3)
    flat = handlers.call("copy", matrix.ravel(), input_layouts=[(1, 0)])(matrix)
    np.testing.assert_array_equal(flat, matrix.T.ravel())
    np.testing.assert_array_equal(
        handlers.call("copy", matrix, output_layouts=(1, 0))(flat), matrix
    )


@pytest.mark.parametrize("platform", ["oneapi", "cpu"])
def test_an_aliased_result_is_its_operand_and_spares_the_argument(handlers, platform):
    array = jnp.zeros(5)
    call = handlers.call("increment", array, platform=platform, input_output_aliases={0: 0})
    looped = jax.jit(lambda x: jax.lax.fori_loop(0, 10, lambda _, x: call(x) * 1, x) + x)
    np.testing.assert_array_equal(looped(array), 10)
    np.testing.assert_array_equal(array, 0)


def test_scratch_ordinal_queue_and_run_id(handlers):
    call = jax.jit(handlers.call("services", np.zeros(5, np.int32)))
    first, second = call().tolist(), call().tolist()
    assert first[:4] == [0, jax.devices()[0].id, 1, 0]
    assert first[4] != second[4]


def test_a_handler_learns_its_replica_and_partition(handlers):
    run_script(
        f"""
        import ctypes
        handler = jax.ffi.pycapsule(ctypes.CDLL({handlers.library._name!r}).logical_device)
        jax.ffi.register_ffi_target("where", handler, platform="oneapi")
        call = jax.ffi.ffi_call("where", jax.ShapeDtypeStruct((1, 4), "int32"))
        with jax.set_mesh(jax.make_mesh((2,), ("x",))):
            got = jax.jit(jax.shard_map(call, in_specs=(), out_specs=jax.P("x"), check_vma=False))()
        assert got.tolist() == [[0, 0, 1, 2], [0, 1, 1, 2]]
        """,
        JAXE_CPU_DEVICES=2,
    )


def test_a_future_is_awaited_and_carries_an_error(handlers):
    values = np.arange(50, dtype=np.float32)
    call = jax.jit(lambda x: handlers.call("square", x)(x) + 1)
    with pytest.raises((RuntimeError, ValueError), match="a negative element"):
        call(values - 1).block_until_ready()
    np.testing.assert_array_equal(call(values), values**2 + 1)


@pytest.mark.parametrize(("symbol", "platform"), [("count", "oneapi"), ("cpu_count", "cpu")])
def test_state_belongs_to_one_executable_and_is_destroyed_once(handlers, symbol, platform):
    made, destroyed = handlers.counter("counters_made"), handlers.counter("counters_destroyed")
    call = handlers.call(symbol, INTEGER, platform=platform, stages=["instantiate"])
    low, high = (jax.jit(lambda s=start: call(start=np.int32(s))) for start in (0, 100))
    assert [int(f()) for f in (low, low, high, low, high)] == [0, 1, 100, 2, 101]
    assert handlers.counter("counters_destroyed") == destroyed
    del low, high
    jax.clear_caches()
    gc.collect()
    assert handlers.counter("counters_made") - made == 2
    assert handlers.counter("counters_destroyed") - destroyed == 2


def test_prepare_and_initialize_make_state_for_each_execution(handlers):
    call = handlers.call("staged", INTEGER, stages=["instantiate", "prepare", "initialize"])
    program = jax.jit(lambda: call(start=np.int32(7)))
    assert program() == 700
    destroyed = handlers.counter("counters_destroyed")
    assert program() == 700
    assert handlers.counter("counters_destroyed") - destroyed == 2
    program.clear_cache()


def test_a_failed_instantiation_fails_the_compile(handlers):
    call = handlers.call("count", INTEGER, stages=["instantiate"])
    with pytest.raises((RuntimeError, ValueError), match=r"a negative start.*test_ffi\.py"):
        jax.jit(lambda: call(start=np.int32(-1))).lower().compile()


def test_a_wrong_operand_type_is_the_handlers_error(handlers):
    with pytest.raises((RuntimeError, ValueError), match="Wrong buffer dtype"):
        handlers.call("square", jnp.zeros(2))(jnp.arange(2)).block_until_ready()


def test_a_handler_of_an_unknown_version_is_refused(handlers):
    with pytest.raises(RuntimeError, match=r"from_the_future_oneapi was built for version 0\.999"):
        handlers.call("from_the_future", INTEGER)(1)


def test_an_unknown_target_is_named_with_the_users_line():
    with pytest.raises(RuntimeError, match=r"NOT_FOUND.*no_such_target.*test_ffi\.py:\d+"):
        jax.jit(lambda x: jax.ffi.ffi_call("no_such_target", x)(x))(1.0)


def test_bad_registrations_are_refused(handlers):
    jax.devices()
    jax.ffi.register_ffi_target("taken", handlers.capsule("copy"), platform="oneapi")
    with pytest.raises(RuntimeError, match="taken is already registered"):
        jax.ffi.register_ffi_target("taken", handlers.capsule("square"), platform="oneapi")
    with pytest.raises(NotImplementedError, match="api_version=0"):
        jax.ffi.register_ffi_target("old", handlers.capsule("copy"), "oneapi", api_version=0)
    with pytest.raises(TypeError, match="PyCapsule"):
        jax.ffi.register_ffi_target("text", "copy", platform="oneapi")


def test_a_cpu_target_is_announced_once(handlers, caplog):
    jax.ffi.register_ffi_target("announced", handlers.capsule("copy"), platform="cpu")
    with caplog.at_level(logging.INFO, logger="jaxe"):
        for array in (np.arange(2), np.arange(3)):
            assert jax.ffi.ffi_call("announced", jnp.asarray(array))(array).tolist() == list(array)
    (line,) = [record.message for record in caplog.records if "announced" in record.message]
    assert ("copied to the host" if EMULATED_MEMORY else "in place") in line


def test_jaxlibs_lapack_handlers_run():
    matrices = np.random.default_rng(0).normal(size=(3, 20, 20)).astype(np.float32)
    symmetric = matrices @ matrices.transpose(0, 2, 1)
    values, vectors = jnp.linalg.eigh(symmetric)
    np.testing.assert_allclose(symmetric @ vectors, vectors * values[:, None, :], atol=1e-3)


@pytest.mark.skipif(_sycl.is_installed(), reason="sycl/tests has the case with the package")
def test_the_platform_stream_names_the_package_that_it_needs(handlers):
    with pytest.raises(jax.errors.JaxRuntimeError, match="jaxe-sycl, which is not installed"):
        handlers.call("wants_stream", INTEGER)().block_until_ready()
