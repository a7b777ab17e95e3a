import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    assert_matches,
    check,
    check_numpy,
    distinct,
    integers,
    normal,
    run,
    whole,
    with_gradient,
)

# The table's rows and columns, and the number of indices.
LOOKUPS = [(5, 1, 9), (11, 19, 4), (1009, 67, 5003), (3, 2, 100_003)]


@pytest.mark.sample
@pytest.mark.parametrize(("rows", "columns", "count"), LOOKUPS)
def test_row_lookup_and_its_gradient(rows, columns, count):
    def lookup(table, at):
        return with_gradient(lambda table: table[at])(table)

    check(lookup, distinct(rows, columns), integers(-rows, rows, count))


def test_advanced_indexing():
    def index(xp, x, i, j):
        return [
            x[i, j],
            x[:, i, 1:4],
            x[..., j],
            x[i[:, :1], :, j[:1]],
            x[i[0, 0]],
            x[i[:0]],
            x.T[i][..., ::-1] * 2,
            x[i[j % 3, 0]].sum(2),
            xp.take_along_axis(x, (x % 9).astype("int32"), 2),
        ]

    check_numpy(index, distinct(6, 7, 9), integers(0, 6, 3, 5), integers(0, 7, 3, 5))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_wild_indices_are_clamped_or_dropped(dtype):
    info = np.iinfo(dtype)
    at = np.array([0, 6, 7, 8, 9, info.max, info.min, info.max // 2 + 2], dtype)[:, None]
    gather = lax.GatherDimensionNumbers((1,), (), (0,))
    scatter = lax.ScatterDimensionNumbers((1,), (), (0,))

    def index(x, at):
        windows = lax.gather(x, at, gather, (2,), mode="clip")
        added = lax.scatter_add(x, at, jnp.ones((8, 2), x.dtype), scatter, mode="drop")
        return windows, added

    x = distinct(9)
    added = x.copy()
    for start in at[at < 8]:
        added[start : start + 2] += start >= 0
    windows = x[np.clip(at, 0, 7).astype(int) + np.arange(2)]
    assert_matches(run(index, x, at), (windows, added))


def test_batched_windows_and_their_gradient():
    def crop(images, corners):
        crop_all = jax.vmap(lambda image, corner: lax.dynamic_slice(image, corner, (3, 9)))
        return with_gradient(lambda images: crop_all(images, corners))(images)

    check(crop, distinct(5, 8, 21), integers(-3, 20, 5, 2))


@pytest.mark.parametrize(("rows", "columns", "count"), LOOKUPS)
def test_scatter_combines_repeats_and_drops_strays(rows, columns, count):
    def scatter(x, at, updates):
        target = x.at[at]
        return target.add(updates), target.max(updates), target.multiply(1 - 2 * (updates > 2))

    at = integers(-rows - 2, rows + 2, count)
    check(scatter, whole(rows, columns), at, whole(count, columns, seed=1))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "int64", "complex64"])
def test_scatter_of_other_widths_leaves_neighbours_alone(dtype):
    def scatter(x, at, updates):
        combine = x.at[at // 2].max if dtype == "bool" else x.at[at // 2].add
        return x.at[at].set(updates, unique_indices=True), combine(updates)

    at = distinct(41, dtype="int32")[:17]
    check(scatter, whole(41, dtype=dtype), at, whole(17, dtype=dtype))


def test_scatter_along_other_axes():
    def scatter(x, i, j):
        return [
            x.at[:, i].add(1),
            x.at[..., j].min(x[..., :5] - 3),
            x.at[i, 2:5, j].add(x[0, :5, :3]),
            x.at[i[0], j[0]].set(-1),
            x.at[i[:0]].set(0),
            x.at[jnp.sort(i)].add(x[:5], indices_are_sorted=True),
            x.at[::2, 1::3].set(7),
            x.at[i].apply(lambda v: 2 * v + 1),
            jax.vmap(lambda row, at: row.at[at].add(1), (1, 0))(x[:, :5], i),
        ]

    check(scatter, distinct(6, 7, 9), integers(0, 6, 5), integers(0, 7, 5))


def test_scatter_whose_operands_are_one_array():
    def scatter(x):
        return x.at[x].add(x), x.at[x].set(x[::-1], unique_indices=True)

    check(scatter, distinct(4099, dtype="int32"), donate_argnums=0)


def test_histogram():
    x = integers(0, 37, 300_007)
    assert_matches(run(lambda x: jnp.bincount(x, length=37), x), np.int32(np.bincount(x)))


def test_float_scatter_repeats_bit_for_bit():
    def segment_sum(x, at):
        return jax.ops.segment_sum(x, at, 7)

    args = normal(100_003, 3), integers(0, 7, 100_003)
    assert_matches(run(segment_sum, *args), run(segment_sum, *args))


@pytest.mark.sample
@pytest.mark.parametrize(("shape", "box"), [((9, 21), (2, 9)), ((515, 403), (400, 333))])
def test_dynamic_slices_clamp_their_start(shape, box):
    def slice_and_update(x, update, starts):
        return [
            (lax.dynamic_slice(x, start, box), lax.dynamic_update_slice(x, update, start))
            for start in starts
        ]

    starts = np.int32([[0, 0], [3, 5], [1000, -1000], [2**31 - 1, -2]])
    check(slice_and_update, distinct(*shape), -distinct(*box), starts)


UPDATES_FROM_THE_TARGET = {
    "shifted": lambda x, i: lax.dynamic_update_slice(x, x[:-3], (i, 0)),
    "reversed": lambda x, i: lax.dynamic_update_slice(x, x[5:, ::-1], (i, 0)),
    "transposed": lambda x, i: lax.dynamic_update_slice(x, x[:9, :9].T, (i, i)),
    "same place": lambda x, i: x.at[i].multiply(2),
    "swapped rows": lambda x, i: x.at[i].set(x[0]).at[0].set(x[i]),
    "old value read later": lambda x, i: x.at[i].set(0) + x[i],
    "start read from it": lambda x, i: lax.dynamic_update_slice(x, -x[3:], (x[i, 0] % 4, 0)),
}


@pytest.mark.parametrize("name", UPDATES_FROM_THE_TARGET)
def test_an_update_in_place_reads_the_old_contents(name):
    x = distinct(1201, 131, dtype="int32")
    check(UPDATES_FROM_THE_TARGET[name], x, np.int32(2), donate_argnums=0)


def test_donated_memory_is_not_overwritten_while_it_is_read():
    def shuffle(x, y, z):
        return x.T + x, z[::-1] - y.sum(0), y

    check(shuffle, *(whole(401, 401, seed=i) for i in range(3)), donate_argnums=(0, 1, 2))


def test_each_of_two_dynamic_slices_clamps_its_own_start():
    def twice(x, first, second):
        return lax.dynamic_slice(lax.dynamic_slice(x, [first], [10]), [second], [4])

    assert run(twice, np.arange(40, dtype="int32"), np.int32(2), np.int32(9)).tolist() == [
        8,
        9,
        10,
        11,
    ]
