import jax.numpy as jnp
import numpy as np
import pytest

from sycl.tests.routines import check, of_type
from tests.python.ops.checks import REORDERED, normal

SHAPES = [((64,), 1), ((3, 2, 31), 1), ((3, 6, 10), 2), ((2, 4, 5, 7), 3), ((3, 1, 2), 2)]


def last(count):
    return tuple(range(-count, 0))


@pytest.mark.parametrize(("shape", "count"), SHAPES)
@pytest.mark.parametrize("transform", [jnp.fft.fftn, jnp.fft.ifftn])
def test_complex_transforms(transform, shape, count):
    x = of_type("complex64", normal, *shape)
    check("fft", lambda x: transform(x, axes=last(count)), x, tolerance=REORDERED)


@pytest.mark.parametrize(("shape", "count"), SHAPES)
def test_real_transforms(shape, count):
    check("fft", lambda x: jnp.fft.rfftn(x, axes=last(count)), normal(*shape), tolerance=REORDERED)


@pytest.mark.parametrize(("shape", "count"), SHAPES)
def test_real_inverses_of_spectra_without_symmetry(shape, count):
    spectrum = of_type("complex64", normal, *shape[:-1], shape[-1] // 2 + 1)

    def inverse(x):
        return jnp.fft.irfftn(x, shape[-count:], last(count))

    check("fft", inverse, spectrum, tolerance=REORDERED)


def test_double_precision():
    def round_trip(x):
        return jnp.fft.irfft2(jnp.fft.rfft2(x)), jnp.fft.fft(x)

    check("fft", round_trip, of_type("float64", normal, 3, 12, 20), tolerance=REORDERED)


def test_the_operand_is_kept():
    spectrum = of_type("complex64", normal, 16, 16)
    on_device = jnp.asarray(spectrum)
    jnp.fft.ifft2(on_device).block_until_ready()
    np.testing.assert_array_equal(on_device, spectrum)
