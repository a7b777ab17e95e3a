"""Test data, and running a function on the oneapi device beside a reference."""

import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tools.compare import EQUAL, Tolerance, difference, to_host

PLATFORM = "oneapi"

# For sums of floats that are not whole numbers, whose order the backend may choose.
REORDERED = Tolerance(of_element=8, of_largest=8)

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(*shape, dtype="float32", seed=0):
    return np.asarray(_generator(shape, seed).standard_normal(shape)).astype(dtype)


def integers(low, high, *shape, dtype="int32", seed=0):
    return np.asarray(_generator(shape, low, high, seed).integers(low, high, shape)).astype(dtype)


def whole(*shape, dtype="float32", seed=0):
    """Small whole numbers. Their sums are exact in any order, so results must be equal."""
    low, high = {"b": (0, 2), "u": (0, 5)}.get(np.dtype(dtype).kind, (-4, 5))
    return integers(low, high, *shape, dtype=dtype, seed=seed)


def distinct(*shape, dtype="float32", seed=0):
    """Each of 0, 1, 2, ... once, so that a misplaced element shows."""
    return _generator(shape, seed).permutation(int(np.prod(shape))).reshape(shape).astype(dtype)


def edge_values(dtype):
    """Zeros, ties, extremes, infinities and NaN, as far as the dtype has them. No denormals."""
    if dtype == "bool":
        return np.array([False, True])
    if jnp.issubdtype(dtype, jnp.integer):
        info = jnp.iinfo(dtype)
        values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 100, info.max // 2 + 1, info.max]
        return np.array([*values, *(-v for v in values if info.min), info.min], dtype)
    info = jnp.finfo(dtype)
    values = [0, float(info.tiny), 1e-3, 0.5, 1, 1.5, 2, 2.5, 3, 100.25, float(info.max), np.inf]
    return np.array([*values, *(-float(v) for v in values), np.nan]).astype(dtype)


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def run(fn, *args, platform=None, **jit_options):
    """The jitted function's results on the host. 64-bit types are on if an argument has one."""
    device = jax.devices(platform or PLATFORM)[0]
    dtypes = {np.asarray(leaf).dtype.name for leaf in jax.tree.leaves(args)}
    needs_x64 = bool(dtypes & {"int64", "uint64", "float64", "complex128"})
    with jax.enable_x64(needs_x64), jax.default_device(device):
        try:
            results = jax.jit(fn, **jit_options)(*jax.tree.map(jnp.array, args))
        except jax.errors.JaxRuntimeError as error:
            if needs_x64 and "has no fp64" in str(error):
                pytest.skip("the device refuses float64, which it lacks")
            raise
        assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(results))
        return to_host(results)


def assert_matches(got, want, tolerance=EQUAL):
    report = difference(got, want, tolerance)
    assert report is None, report


def check(fn, *args, tolerance=EQUAL, **jit_options):
    """Asserts that the oneapi device and XLA:CPU agree."""
    assert_matches(run(fn, *args, **jit_options), run(fn, *args, platform="cpu"), tolerance)


def check_numpy(fn, *args, tolerance=EQUAL):
    """Asserts that fn(jax.numpy, ...) on the oneapi device and fn(numpy, ...) agree."""
    got = run(lambda *arrays: fn(jnp, *arrays), *args)
    with np.errstate(all="ignore"):
        # NumPy widens where JAX keeps 32 bits.
        want = jax.tree.map(lambda w, g: np.asarray(w).astype(g.dtype), fn(np, *args), got)
    assert_matches(got, want, tolerance)


def with_gradient(fn):
    """Gives the result of `fn`, and its gradients for a fixed cotangent of whole numbers."""

    def both(*args):
        result, pullback = jax.vjp(fn, *args)
        return result, pullback(jnp.asarray(whole(*result.shape, dtype=result.dtype)))

    return both
