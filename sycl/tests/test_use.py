"""When the libraries are used, and how they bear threads, caches and the end of the process."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import serialize_executable

from tests.python.ops.checks import normal, whole
from tests.python.processes import run_python, run_script

USES_A_LIBRARY = """
    def uses_a_library(side):
        x = np.random.default_rng(0).integers(-4, 5, (side, side)).astype(np.float32)
        compiled = jax.jit(jnp.dot).lower(x, x).compile()
        np.testing.assert_array_equal(compiled(x, x), x @ x)
        return '"jaxe_sycl"' in compiled.as_text()

    print(uses_a_library(64), uses_a_library(512), "libsycl" in open("/proc/self/maps").read())
"""


def test_the_setting_decides_whatever_the_caches_hold(tmp_path):
    def uses(setting, target="dg2", script=USES_A_LIBRARY):
        return run_script(
            script,
            JAXE_LIBRARIES=setting,
            JAXE_TARGET=target,
            JAXE_CACHE_DIR=tmp_path / "jaxe",
            JAX_COMPILATION_CACHE_DIR=tmp_path / "jax",
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0,
        ).stdout.strip()

    assert uses(None) == "False True True"
    assert uses("off") == "False False False"
    assert uses("all") == "True True True"
    assert uses(None) == "False True True"
    assert uses(None, script=WITHOUT_THE_PACKAGE + USES_A_LIBRARY) == "False False False"
    assert uses(None, target=None) == "False False False"


WITHOUT_THE_PACKAGE = """
    import sys
    sys.modules["jaxe_sycl"] = None
"""
WITH_A_BROKEN_PACKAGE = """
    import jaxe_sycl
    jaxe_sycl.library_path = lambda: "/missing/libjaxe_sycl.so"
"""


def test_a_broken_package_costs_one_warning_and_only_until_it_is_repaired(tmp_path):
    variables = dict(JAXE_LIBRARIES=None, JAXE_TARGET="dg2", JAXE_CACHE_DIR=tmp_path)
    script = WITH_A_BROKEN_PACKAGE + USES_A_LIBRARY + "    uses_a_library(520)"
    result = run_script(script, **variables)
    assert result.stdout.strip() == "False False False"
    assert result.stderr.count("jaxe-sycl does not load") == 1
    assert run_script(USES_A_LIBRARY, **variables).stdout.strip() == "False True True"


def test_insisting_on_a_missing_package_is_an_error():
    result = run_script(WITHOUT_THE_PACKAGE + USES_A_LIBRARY, succeeds=False)
    assert "jaxe-sycl, which is not installed" in result.stderr


def test_float32_stays_float32_whatever_the_libraries_are_told():
    run_script(
        """
        x = np.eye(512, dtype=np.float32) * np.float32(1 + 2**-20)
        for dtype in ("float32", "complex64"):
            np.testing.assert_array_equal(jnp.dot(x.astype(dtype), np.eye(512, dtype=dtype)), x)
        """,
        MKL_BLAS_COMPUTE_MODE="FLOAT_TO_BF16",
        ONEDNN_DEFAULT_FPMATH_MODE="BF16",
    )


def test_the_process_may_end_with_work_in_flight():
    run_script("""
        def step(_, x):
            return jnp.fft.fft(x @ x).real / 1e9

        kept = jax.lax.fori_loop(0, 10**6, step, jnp.ones((256, 256)))
        import time; time.sleep(0.3)
    """)


def test_a_new_client_gets_queues_of_its_own():
    run_script("""
        import gc, jax.extend

        for _ in range(3):
            assert jnp.fft.fft(jnp.eye(8) @ jnp.eye(8))[3, 0] == 1
            jax.extend.backend.clear_backends()
            gc.collect()
    """)


def test_doctor_tries_each_library():
    report = run_python("-m", "jaxe", "doctor", JAXE_LIBRARIES=None, JAXE_TARGET="dg2").stdout
    assert "jaxe-sycl is on for large ops (jaxe-sycl 0" in report
    assert report.count("ok, by a library") == 5


def mix(x):
    return jnp.fft.rfft(x @ x), jnp.linalg.qr(x)


def test_threads_share_an_executable_and_results_repeat():
    x = normal(48, 48)
    compiled = jax.jit(mix).lower(x).compile()

    def inside_a_callback(x):  # which has a queue of its own
        return np.asarray(compiled(np.asarray(x))[0])

    expected = compiled(x)[0]
    calls = [lambda: compiled(x)[0], lambda: jax.pure_callback(inside_a_callback, expected, x)]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda call: np.asarray(call()), calls * 10):
            np.testing.assert_array_equal(result, expected)


def test_a_serialised_executable_plans_again():
    x = whole(32, 32)
    parts = serialize_executable.serialize(jax.jit(jnp.dot).lower(x, x).compile())
    loaded = serialize_executable.deserialize_and_load(*parts, execution_devices=jax.devices()[:1])
    np.testing.assert_array_equal(loaded(x, x), x @ x)


def test_tuning_times_a_library_against_our_own_kernels_once(tmp_path):
    script = """
        x = np.exp(1j * np.arange(256 * 256, dtype=np.float32)).reshape(256, 256)
        np.testing.assert_allclose(jax.jit(jnp.fft.fft)(x), np.fft.fft(x), atol=1e-3)
    """
    variables = dict(
        JAXE_LIBRARIES=None, JAXE_TARGET="dg2", JAXE_CACHE_DIR=tmp_path, JAXE_AUTOTUNE=1
    )
    assert "tuned 1/1 library fft" in run_script(script, **variables).stderr
    assert "tuned" not in run_script(script, **variables).stderr
