import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    assert_matches,
    check,
    check_numpy,
    distinct,
    edge_values,
    integers,
    run,
    whole,
    with_gradient,
)
from tools.compare import IDENTICAL


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(1,), (2,), (17,), (1024,), (100_003,), (301, 259), (3, 0)])
def test_sort_is_stable(shape):
    def sort(xp, x):
        return xp.sort(x), xp.argsort(x, stable=True)

    check_numpy(sort, integers(-50, 50, *shape, dtype="float32"))


def test_sort_along_each_axis():
    def sort(xp, x):
        return [xp.argsort(x, axis, stable=True) for axis in range(3)]

    check_numpy(sort, whole(19, 34, 5, dtype="int32"))


def test_sorted_reversed_and_constant_rows():
    ramp = np.arange(5001, dtype=np.int32)
    rows = np.stack([ramp, -ramp, ramp * 0, np.minimum(ramp, ramp[::-1])])
    check_numpy(lambda xp, x: xp.argsort(x, stable=True), rows)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint32", "int64", "bfloat16", "float32", "float64"]
)
def test_sort_of_edge_values(dtype):
    def sort(x):
        return jnp.sort(x), jnp.argsort(x, descending=True)

    x = np.tile(edge_values(dtype), 3)
    check(sort, x[distinct(len(x), dtype="int32")], tolerance=IDENTICAL)


@pytest.mark.parametrize("length", [23, 20_011])
def test_several_keys_and_payloads(length):
    operands = [whole(length, dtype=t, seed=i) for i, t in enumerate(["int8", "f4", "f2", "bool"])]
    check(lambda *xs: lax.sort(xs, is_stable=True, num_keys=2), *operands)


def test_functions_built_on_sort():
    def analyse(x):
        found = jnp.searchsorted(jnp.sort(x[0]), x[1])
        return with_gradient(jnp.sort)(x), jnp.median(x, 1), jnp.unique(x, size=12), found

    check(analyse, whole(4, 50))


@pytest.mark.sample
@pytest.mark.parametrize(
    ("shape", "k"),
    [((1,), 1), ((3, 17), 17), ((2, 3, 40), 5), ((2, 50_257), 40), ((257, 600), 300)],
)
def test_top_k_prefers_the_lower_index(shape, k):
    x = integers(-200, 200, *shape, dtype="float32")
    order = np.argsort(-x, stable=True)[..., :k].astype(np.int32)
    got = run(lambda x: tuple(lax.top_k(x, k)), x)
    assert_matches(got, (np.take_along_axis(x, order, -1), order))


@pytest.mark.parametrize("dtype", ["int8", "uint32", "bfloat16", "float32"])
def test_top_k_of_edge_values(dtype):
    x = np.tile(edge_values(dtype), 2)
    check(lambda x: (lax.top_k(x, 6), lax.top_k(x, len(x))), x, tolerance=IDENTICAL)
