"""x64 on GPUs without float64: Python's numbers need no emulation, and real float64 gets it."""

import pytest

from tests.python.processes import run_script

WARNING = "jaxe emulates it, which is slow"


def run(target, text, **variables):
    return run_script(text, JAXE_TARGET=target, JAX_ENABLE_X64="1", **variables).stderr


@pytest.mark.parametrize("target", ["dg2", "generic"])
def test_float32_code_takes_python_s_numbers(target):
    text = """
    for dtype in ("float32", "bfloat16", "float16", "complex64"):
        x = jnp.arange(5).astype(dtype)
        assert (x * 2.0).dtype == dtype and (x * 2.0).tolist() == [0, 2, 4, 6, 8]
        assert jax.jit(lambda x, rate: x - rate * x)(x, 0.5).tolist() == [0, 0.5, 1, 1.5, 2]
    x = jnp.arange(4, dtype="float32")
    assert (x * 1j).tolist() == [0, 1j, 2j, 3j]
    assert (jnp.where(x > 1.5, 1.0, 0.25) * x).tolist() == [0, 0.25, 2, 3]
    assert jnp.clip(x, 0.5, 2.5).at[0].set(9.0).tolist() == [9, 1, 2, 2.5]
    assert jax.lax.fori_loop(0, 3, lambda _, c: (c[0] * c[1], c[1]), (x, 2.0))[0][1] == 8
    """
    assert WARNING not in run(target, text)


@pytest.mark.parametrize("debug", ["", "specialized"])
def test_conversions_without_float64_round_as_the_hardware_does(debug):
    text = """
    random = np.random.default_rng(0)
    narrow = random.integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    edges = [0, np.inf, np.nan, np.finfo(np.float32).tiny, np.finfo(np.float32).max]
    narrow = np.concatenate([narrow, np.float32(edges), -np.float32(edges)])
    with np.errstate(all="ignore"):
        exact = narrow.astype(np.float64).view(np.int64)
        # At and round the ties of float32, float16 and bfloat16.
        ties = [(exact >> bits << bits) + (1 << bits - 1) for bits in (29, 42, 45)]
        near = [base + step for base in (exact, *ties) for step in (-1, 0, 1)]
        wide = np.concatenate([*near, random.integers(-2**63, 2**63, 50_000)]).view(np.float64)
    results = {"float64": jnp.asarray(narrow).astype("float64")}
    for dtype in ("float32", "float16", "bfloat16"):
        results[dtype] = jnp.asarray(wide).astype(dtype)
    import hashlib, sys
    for name, result in results.items():
        result = np.asarray(result).astype(np.float64)
        digest = hashlib.sha256(np.where(np.isnan(result), np.nan, result)).hexdigest()
        print("result", name, digest, file=sys.stderr)
    """
    without, native = (
        [line for line in run(target, text, JAXE_DEBUG=debug).splitlines() if "result" in line]
        for target in ("generic", "")
    )
    assert len(native) == 4
    assert without == native


@pytest.mark.parametrize("target", ["dg2", "tgllp"])
def test_float64_is_emulated_with_one_warning(target):
    text = """
    x = np.random.default_rng(0).random((40, 40))
    for program in (lambda xp, x: xp.exp(x) / 3, lambda xp, x: x @ x, lambda xp, x: xp.fft.fft(x)):
        np.testing.assert_allclose(program(jnp, jnp.asarray(x)), program(np, x), 1e-14, 1e-13)
    """
    assert run(target, text).count(WARNING) == 1


def test_arithmetic_on_scalars_is_exact_and_not_worth_a_warning():
    text = """
    x = jnp.ones(100_000, "float32")
    got = jax.jit(lambda x, decay, step: x * ((1 - decay**step) * 1e9))(x, 1 - 1e-10, 2.0)
    np.testing.assert_allclose(got, 0.2, 1e-6)
    """
    assert WARNING not in run("dg2", text)


def test_without_emulation_float64_is_refused_by_name():
    text = """
    with pytest.raises(jax.errors.JaxRuntimeError, match="sine.*needs float64"):
        jnp.sin(np.ones(3))
    """
    run("generic", text)
