"""FFTs: the CPU's routine, and with a GPU target the generated passes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxe
from tests.python.ops.checks import assert_matches, check, check_numpy, normal, run
from tools.compare import Tolerance

ACCURATE = Tolerance(of_largest=16)
SHAPES = [(1,), (3, 64), (2, 360), (5, 97), (2, 4099), (6, 5, 14), (11, 13), (9, 256), (3, 2)]


@pytest.mark.parametrize("shape", [*SHAPES, pytest.param((7, 255), marks=pytest.mark.sample)])
def test_transforms_of_any_length(shape):
    def transform(xp, x, z):
        half = xp.fft.rfftn(x)
        return xp.fft.fft(z), xp.fft.ifftn(z), half, xp.fft.irfftn(half, shape, range(len(shape)))

    x = normal(*shape)
    check_numpy(transform, x, x + 1j * normal(*shape, seed=1), tolerance=ACCURATE)


@pytest.mark.parametrize("lengths", [(6, 10), (5, 9), (2, 1), (3, 600)])
def test_the_inverse_of_a_spectrum_that_no_real_signal_has(lengths):
    shape = (2, lengths[0], lengths[1] // 2 + 1)
    spectrum = normal(*shape) + 1j * normal(*shape, seed=1)
    check(lambda z: lax.fft(z, lax.FftType.IRFFT, lengths), spectrum, tolerance=ACCURATE)


@pytest.mark.parametrize("length", [40, 45])
def test_a_line_does_not_disturb_its_neighbours(length):
    x = normal(5, length)
    x[1] = np.nan
    x[3] *= 1e30
    got = run(jnp.fft.rfft, x)
    assert_matches(got[::2], np.fft.rfft(x[::2]).astype("complex64"), ACCURATE)


def test_transforms_of_many_sizes_need_no_kernel():
    signals = [normal(4, length) for length in (200, 53 * 73, 4099, 70_000)]
    spectra = jax.jit(lambda signals: [jnp.fft.rfft(x) for x in signals])
    assert {each.name for each in jaxe.profile(spectra, jax.device_put(signals))} == {"jaxe.fft"}


def test_a_transform_that_does_not_change_is_made_once():
    def smooth(x, kernel):
        return lax.fori_loop(0, 9, lambda _, x: jnp.fft.irfft(x[:51] * jnp.fft.rfft(kernel)), x)

    args = normal(100), normal(100, seed=1)
    check(smooth, *args, tolerance=Tolerance(of_largest=64))
    calls = jaxe.profile(jax.jit(smooth), *jax.device_put(args))
    assert sum(each.calls for each in calls if each.name == "jaxe.fft") == 9 + 1


@pytest.mark.parametrize(
    ("target", "result", "attributes"),
    [
        ("jaxe.fft", ((2, 9, 1), "complex64"), {"inverse": False}),
        ("jaxe.fft", ((2, 5, 1), "complex64"), {}),
        ("jaxe.eigh", ((2, 8), "float32"), {"lower": True}),
    ],
)
def test_a_malformed_call_of_a_routine_is_refused(target, result, attributes):
    call = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(*result))
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"do not fit {target}"):
        run(lambda x: call(x, **attributes), normal(2, 8, 1))
