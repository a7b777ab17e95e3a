"""Kinds of program that have gone wrong on other backends."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops import checks
from tests.python.ops.checks import (
    REORDERED,
    assert_matches,
    check,
    check_numpy,
    integers,
    normal,
    run,
    whole,
)


@pytest.fixture
def _eager():
    with jax.default_device(jax.devices(checks.PLATFORM)[0]):
        yield


@pytest.mark.usefixtures("_eager")
def test_one_operation_at_a_time():
    def compute(xp, x):
        mixed = xp.asarray(x) * xp.arange(37, dtype="int32") + xp.full(37, 3, "int32")
        return mixed, mixed.sum(dtype="int32"), mixed.astype("float32") * 0.25

    x = integers(-50, 50, 37)
    assert_matches(compute(jnp, x), compute(np, x))


@pytest.mark.usefixtures("_eager")
def test_dlpack_views_outlive_their_sources():
    hosts = [normal(6, 11), integers(0, 99, 3, 1, 5, dtype="int16")]
    views = [jnp.from_dlpack(jnp.asarray(host) * 2) for host in hosts]
    assert_matches([(v, v + 1) for v in views], [(h * 2, h * 2 + 1) for h in hosts])


@pytest.mark.usefixtures("_eager")
def test_upload_of_negative_zero_gapped_and_permuted_strides():
    block = normal(5, 6, 7)
    repeated = np.broadcast_to(block[2, 3, ::-1], (4, 7))
    for view in block[::-1], block[:, ::-2, 1::3], block.transpose(2, 0, 1)[::-1], repeated:
        assert_matches((jax.device_put(view), jax.jit(jnp.negative)(view)), (view, -view))


@pytest.mark.usefixtures("_eager")
def test_a_scatter_into_a_constant_starts_afresh_on_each_call():
    @jax.jit
    def positions(mask):
        return [jnp.flatnonzero(mask, size=size, fill_value=-7) for size in (1, 4)]

    for mask in [*whole(6, 5, dtype=bool), np.zeros(5, bool)]:
        want = np.int32([*np.flatnonzero(mask), -7, -7, -7, -7])
        assert_matches(positions(mask), [want[:1], want[:4]])


def test_membership():
    def member(xp, items, wanted):
        return xp.isin(items, wanted), xp.isin(items, wanted, invert=True), xp.isin(items, -wanted)

    check_numpy(member, integers(0, 40, 7, 9), integers(1, 40, 6))


def test_a_scan_slices_a_captured_table():
    table = integers(-9, 10, 8, 6)

    def push(queue, row):
        part = jnp.asarray(table)[row, 1:4]
        return jnp.concatenate([queue[3:], part + queue[:3]]), part.sum()

    check(lambda *args: lax.scan(push, *args), np.arange(10, dtype=np.int32), integers(0, 8, 13))


def test_stray_rows_of_a_batched_scatter_stay_out_of_the_next_batch():
    def scatter(base, rows, new):
        put = jax.vmap(lambda b, r, u: b.at[r].set(u, mode="drop"))
        add = jax.vmap(lambda b, r, u: b.at[r].add(u, mode="drop"))
        gradients = jax.grad(lambda b, u: (put(b, rows, u) ** 2).sum(), (0, 1))(base, new)
        return put(base, rows, new), add(base, rows, new), gradients

    rows = np.int32([[2, 6, 7], [8, 3, 5], [4, 13, 6], [6, 5, 40]])
    check(scatter, normal(4, 6, 3), rows, normal(4, 3, 3))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_contended_scatter_with_nan(dtype):
    def scatter(start, slots, values):
        target = start.at[slots]
        return target.multiply(values), target.add(values), target.max(values), target.min(values)

    slots, values = integers(0, 5, 300), (2 * integers(0, 2, 300) - 1).astype(dtype)
    values[np.flatnonzero(slots == 1)[0]] = values[np.flatnonzero(slots == 3)[-1]] = np.nan
    check(scatter, np.full(6, 0.5, dtype), slots, values)


def test_float64_constants_in_a_float32_program():
    x, table = normal(10), normal(10, dtype="float64", seed=1)

    def narrow(x, _x64):
        dense, splat = lax.optimization_barrier((jnp.asarray(table), jnp.full(10, np.e, "float64")))
        return x * dense.astype("float32"), x + splat.astype("float32")

    want = x * table.astype("float32"), x + np.float32(np.e)
    assert_matches(run(narrow, x, np.int64(0)), want)


def test_a_counted_mask_as_a_divisor_under_vmap():
    def statistics(column):
        return jnp.nanmean(column), jnp.nanvar(column), (~jnp.isnan(column)).sum()

    x = normal(5, 19)
    x[1:][integers(0, 5, 4, 19) < 2] = np.nan
    check(jax.vmap(statistics, in_axes=1), x, tolerance=REORDERED)


@pytest.mark.parametrize(("m", "k", "n"), [(13, 2, 5), (1, 7, 1), (6, 1, 9), (3, 5, 1)])
def test_products_far_smaller_than_a_tile(m, k, n):
    a, b = whole(m, k), whole(k, n)
    assert_matches(run(lambda a, b: lax.dot(a, b, precision="highest"), a, b), a @ b)
