"""Executables as bytes: for users, and in JAX's persistent cache."""

import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax.experimental import sparse
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from tests.python.processes import run_script

X = np.linspace(0, 1, 64 * 64, dtype=np.float32).reshape(64, 64)


def everything(x, flag):
    """Has constants, each kind of control flow, and a result that is a copy."""
    y = lax.fori_loop(0, 3, lambda _, y: jnp.tanh(y @ X), x)
    y = lax.while_loop(lambda y: y.sum() < 1e5, lambda y: y * 2, y)
    return {"chosen": lax.cond(flag, jnp.sort, jnp.flip, y), "same": x}


@pytest.fixture(scope="module")
def compiled():
    return jax.jit(everything).lower(X, True).compile()


def load(payload):
    return deserialize_and_load(*payload, execution_devices=jax.devices()[:1])


@pytest.mark.sample
def test_a_loaded_executable_is_the_same_program(compiled):
    loaded = load(serialize(load(serialize(compiled))))
    for flag in (True, False):
        jax.tree.map(np.testing.assert_array_equal, loaded(X, flag), compiled(X, flag))
    assert loaded.as_text() == compiled.as_text()
    assert loaded.cost_analysis() == compiled.cost_analysis()
    assert str(loaded.memory_analysis()) == str(compiled.memory_analysis())


def test_donation_and_memory_kinds_survive():
    host = jnp.zeros(5).sharding.with_memory_kind("pinned_host")
    fn = jax.jit(lambda x: (x + 1, x * 2), donate_argnums=0, out_shardings=(None, host))
    x = jnp.arange(5.0)
    plus, times = load(serialize(fn.lower(x).compile()))(x)
    assert x.is_deleted()
    assert times.sharding.memory_kind == "pinned_host"
    assert (plus.tolist(), times.tolist()) == ([1, 2, 3, 4, 5], [0, 2, 4, 6, 8])


def test_cost_analysis_counts_flops_and_bytes():
    cost = jax.jit(jnp.matmul).lower(X, X).compile().cost_analysis()
    assert cost["flops"] == pytest.approx(2 * 64**3, rel=0.05)
    assert cost["bytes accessed"] == 3 * X.nbytes


def test_any_damage_is_refused(compiled):
    blob, *trees = serialize(compiled)
    start = blob.index(
        b"jaxe" + compiled.runtime_executable().serialize().partition(b"jaxe")[2][:32]
    )
    size = len(compiled.runtime_executable().serialize().partition(b"jaxe")[2])

    def flipped(offset):
        damaged = bytearray(blob)
        damaged[start + offset] ^= 1
        return bytes(damaged), *trees

    with pytest.raises(jax.errors.JaxRuntimeError, match="not written by jaxe"):
        load(flipped(0))
    with pytest.raises(jax.errors.JaxRuntimeError, match="another build of jaxe"):
        load(flipped(10))
    for offset in range(40, size, size // 50):
        with pytest.raises(jax.errors.JaxRuntimeError, match="executable is damaged"):
            load(flipped(offset))


LOAD = """
    import os, pickle
    from jax.experimental.serialize_executable import deserialize_and_load
    with open(os.environ["SAVED"], "rb") as file:
        payload, x, expected = pickle.load(file)
    load = lambda: deserialize_and_load(*payload, execution_devices=jax.devices()[:1])
"""


@pytest.fixture
def saved(compiled, tmp_path):
    path = tmp_path / "saved.pickle"
    path.write_bytes(
        pickle.dumps((serialize(compiled), X, np.asarray(compiled(X, True)["chosen"])))
    )
    return path


def test_another_process_runs_it_without_building_kernels(saved, tmp_path):
    script = LOAD + '    np.testing.assert_array_equal(load()(x, True)["chosen"], expected)'
    run_script(script, SAVED=saved, JAXE_CACHE_DIR=tmp_path / "kernels")
    # Only the verdict on direct calls, which opening the device stores.
    assert {path.name.partition("-")[0] for path in tmp_path.glob("kernels/*")} <= {"drivers"}


def test_another_kind_of_device_refuses_it(saved):
    script = LOAD + '    pytest.raises(jax.errors.JaxRuntimeError, load).match("device is tgllp")'
    run_script(script, SAVED=saved, JAXE_TARGET="tgllp")


def test_jaxs_persistent_cache(tmp_path):
    def hits(device=0, **variables):
        result = run_script(
            f"""
            events = []
            jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
            x = jax.device_put(np.arange(4, dtype=np.float32), jax.devices()[{device}])
            y = jax.jit(lambda x: x * x + 1)(x)
            assert y.tolist() == [1, 2, 5, 10] and y.devices() == x.devices()
            print(events.count("/jax/compilation_cache/cache_hits"))
            """,
            JAX_COMPILATION_CACHE_DIR=tmp_path,
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
            JAXE_CPU_DEVICES=2,
            **variables,
        )
        return int(result.stdout)

    assert hits() == 0
    assert hits() == 1
    hits(device=1)
    assert hits(device=1) == 1
    assert hits(JAXE_TARGET="tgllp") == 0
    for entry in tmp_path.glob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert hits() == 0


def test_our_own_cache_spares_a_new_process_the_compiler(tmp_path):
    def conversions(**variables):
        result = run_script(
            """
            from jaxe._jax import xla
            calls, convert = [], xla.stablehlo_to_hlo
            xla.stablehlo_to_hlo = lambda code: calls.append(code) or convert(code)
            assert jax.jit(lambda x: x * x + 1)(np.arange(4)).tolist() == [1, 2, 5, 10]
            print(len(calls))
            """,
            JAXE_CACHE_DIR=tmp_path / "cache",
            **variables,
        )
        return int(result.stdout)

    assert [conversions(), conversions()] == [1, 0]
    assert conversions(JAXE_DEBUG="unfused") == 1
    assert conversions(JAXE_DUMP_DIR=tmp_path / "dumps") == 1
    for entry in tmp_path.glob("cache/programs-*/*.bin"):
        entry.write_bytes(entry.read_bytes()[:-1])
    assert conversions() == 1


def factorisations(a):
    """Too large for generated code, so that each is a call of LAPACK."""
    positive = a @ a.T + jnp.eye(len(a))
    return (
        jnp.linalg.cholesky(positive),
        jnp.linalg.solve(positive, a),
        *jnp.linalg.qr(positive),
        jnp.linalg.eigvalsh(positive),
        jnp.linalg.svdvals(a),
        jnp.linalg.eigvals(positive),
    )


def sparse_product(a):
    return sparse.BCSR.fromdense(a, nse=a.size) @ a


def stored_as_executable(fn, x):
    return "deserialize_and_load(*stored, execution_devices=jax.devices()[:1])", serialize(
        jax.jit(fn).lower(x).compile()
    )


def stored_by_export(fn, x, platform="oneapi"):
    unchecked = [export.DisabledSafetyCheck.custom_call("cpu_csr_sparse_dense_ffi")]
    exported = export.export(jax.jit(fn), platforms=[platform], disabled_checks=unchecked)(x)
    return "jax.export.deserialize(stored).call", exported.serialize()


def script_that_runs(store, fn, folder, before=""):
    """For a new process, which has lowered nothing."""
    x = X[:20, :20] + np.eye(20, dtype=np.float32)
    loading, stored = store(fn, x)
    path = folder / "stored.pickle"
    expected = [np.asarray(each) for each in jax.tree.leaves(jax.jit(fn)(x))]
    path.write_bytes(pickle.dumps((stored, x, expected)))
    return f"""
        import pathlib, pickle, sys
        from jax.experimental.serialize_executable import deserialize_and_load
        stored, x, expected = pickle.loads(pathlib.Path("{path}").read_bytes())
        jax.devices()
        assert not {{"scipy.linalg", "jax.experimental.sparse"}} & set(sys.modules)
        {before}
        for got, want in zip(jax.tree.leaves({loading}(x)), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    """


def stored_by_export_for_the_cpu(fn, x):
    return stored_by_export(fn, x, "cpu")


def stored_as_executable_of_an_export_for_the_cpu(fn, x):
    return stored_as_executable(export.deserialize(stored_by_export(fn, x, "cpu")[1]).call, x)


@pytest.mark.parametrize(
    ("store", "fn"),
    [
        (stored_as_executable, factorisations),
        (stored_by_export_for_the_cpu, factorisations),
        (stored_by_export_for_the_cpu, sparse_product),
        (stored_as_executable_of_an_export_for_the_cpu, sparse_product),
    ],
)
def test_a_stored_program_needs_nothing_that_lowering_sets_up(store, fn, tmp_path):
    run_script(script_that_runs(store, fn, tmp_path))


@pytest.mark.parametrize("cache", ["JAX_COMPILATION_CACHE_DIR", "JAXE_CACHE_DIR"])
def test_an_export_with_lapack_runs_when_compiled_and_when_cached(cache, tmp_path):
    script = script_that_runs(stored_by_export, factorisations, tmp_path)
    for _ in range(2):
        run_script(script, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0, **{cache: tmp_path / "c"})
        assert any((tmp_path / "c").iterdir())


def test_a_failure_to_set_up_a_target_is_an_error(tmp_path):
    broken = 'sys.modules["jax.experimental.sparse"] = None'
    store = stored_as_executable_of_an_export_for_the_cpu
    result = run_script(script_that_runs(store, sparse_product, tmp_path, broken), succeeds=False)
    assert result.returncode == 1
    assert re.search(r"cannot set up the FFI target cpu_csr\w+: ModuleNotFound", result.stderr)
