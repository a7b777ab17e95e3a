"""Checks of both a program's values and the routines that computed them."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.python.ops import checks


def routines_in(fn, *args):
    with jax.enable_x64(any(np.finfo(x.dtype).bits == 64 for x in args if x.dtype.kind in "fc")):
        text = jax.jit(fn).lower(*args).compile().as_text()
    return set(re.findall(r'routine = \\?"(\w+)', text))


def check(routines, fn, *args, **options):
    """Asserts that `fn` calls just these routines, and agrees with XLA:CPU."""
    assert routines_in(fn, *args) == set(routines.split())
    checks.check(fn, *args, **options)


def of_type(dtype, make, *shape, seed=0):
    """Data from `make`, with an imaginary part if the type has one."""
    if dtype in ("float64", "complex128") and not has_float64():
        pytest.skip("the device has no float64")
    if not jnp.issubdtype(dtype, jnp.complexfloating):
        return make(*shape, dtype=dtype, seed=seed)
    return (make(*shape, seed=seed) + 1j * make(*shape, seed=seed + 100)).astype(dtype)


def has_float64():
    return not re.search("target (tgllp|dg2|generic)", jax.devices()[0].client.platform_version)
