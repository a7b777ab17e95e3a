"""Each collective on four devices, against NumPy."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import compiler
from jaxlib import _jax
from numpy.testing import assert_array_equal

import jaxe
from tests.python.ops.checks import distinct, whole
from tests.python.sharding.meshes import mesh_of, on_each

total = on_each(lambda x: lax.psum(x, "i"))


@pytest.mark.sample
@pytest.mark.parametrize("shape", [(), (0,), (3, 5), (100_003,)])
def test_all_reduce(shape):
    x = whole(4, *shape)
    assert_array_equal(total(x), np.broadcast_to(x.sum(0), x.shape))


def test_all_reduce_within_groups_of_any_sizes():
    def fn(x):
        pairs = lax.pmax(x, "i", axis_index_groups=[[3, 0], [1, 2]])
        return pairs, lax.psum(x, "i", axis_index_groups=[[2], [0, 1, 3]])

    x = whole(4, 5000, dtype="int32")
    pairs, uneven = on_each(fn)(x)
    assert_array_equal(pairs, np.maximum(x, x[::-1]))
    assert_array_equal(uneven, [x[2] if i == 2 else x.sum(0) - x[2] for i in range(4)])


def test_small_independent_all_reduces_become_one():
    def fn(x, y):
        first, second = lax.psum(x, "i"), lax.psum(y * 2, "i")
        return lax.psum(first * x, "i"), second, lax.pmax(x, "i")

    x, y = whole(4, 3), whole(4, 7001)
    compiled = on_each(fn).lower(x, y).compile()
    assert compiled.as_text().count(" all-reduce(") == 3
    for got, want in zip(compiled(x, y), [x.sum(0) ** 2, y.sum(0) * 2, x.max(0)], strict=True):
        assert_array_equal(got, [want] * 4)


def test_a_sum_of_narrow_floats_is_rounded_once():
    x = np.array([256, 1, 1, 0], jnp.bfloat16)
    assert total(x).tolist() == [258] * 4


def test_a_device_receives_about_twice_the_array():
    x = whole(4, 100_003)
    kernels = jaxe.profile(total, x)
    moves = [row for row in kernels if row.name in ("all-to-all", "all-gather")]
    assert 2 <= sum(row.bytes for row in moves) / x.nbytes < 2.01


@pytest.mark.sample
@pytest.mark.parametrize("axis", [0, 1])
def test_splitting_and_joining(axis):
    def fn(x):
        return (
            lax.all_gather(x, "i", axis=axis, tiled=True),
            lax.psum_scatter(x, "i", scatter_dimension=axis, tiled=True),
            lax.all_to_all(x, "i", axis, 1 - axis, tiled=True),
        )

    x = distinct(4, 8, 12)
    gathered, scattered, swapped = on_each(fn, mesh_of(order=(2, 0, 3, 1)))(x)
    assert_array_equal(gathered, [np.concatenate(x, axis)] * 4)
    assert_array_equal(scattered, np.split(x.sum(0), 4, axis))
    assert_array_equal(swapped, np.split(np.concatenate(x, 1 - axis), 4, axis))


def test_groups_follow_the_axes_of_the_mesh():
    def fn(x):
        return lax.psum(x, "a"), lax.all_gather(x, ("b", "a")), lax.axis_index("b")

    x = distinct(4, 3)
    summed, gathered, index = on_each(fn, mesh_of((2, 2), ("a", "b")))(x)
    assert_array_equal(summed, x + x[[2, 3, 0, 1]])
    assert_array_equal(gathered, [x[[0, 2, 1, 3]]] * 4)
    assert index.tolist() == [0, 1, 0, 1]


@pytest.mark.sample
def test_permute_and_broadcast():
    def fn(x):
        return lax.ppermute(x, "i", [(0, 1), (1, 0), (3, 3)]), lax.pbroadcast(x, "i", 2)

    x = distinct(4, 20_000) + 1
    permuted, broadcast = on_each(fn)(x)
    assert_array_equal(permuted, [x[1], x[0], 0 * x[2], x[3]])
    assert_array_equal(broadcast, x[[2] * 4])


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="older JAX takes only a constant source")
def test_broadcast_from_a_source_that_is_computed():
    x = distinct(4, 5)
    assert_array_equal(
        on_each(lambda x, at: lax.pbroadcast(x, "i", at))(x, np.full(4, 3)), x[[3] * 4]
    )


@pytest.mark.sample
def test_ragged_all_to_all():
    sizes = np.array([[1, 0, 2, 1], [0, 0, 0, 3], [2, 2, 1, 0], [1, 1, 1, 1]], np.int32)
    starts, places = sizes.cumsum(1) - sizes, sizes.cumsum(0) - sizes
    x, output = distinct(4, 5, 3), np.full((4, 6, 3), -1, np.float32)
    expected = output.copy()
    for i, j in np.ndindex(4, 4):
        expected[j, places[i, j] :][: sizes[i, j]] = x[i, starts[i, j] :][: sizes[i, j]]
    fn = on_each(functools.partial(lax.ragged_all_to_all, axis_name="i"))
    assert_array_equal(fn(x, output, starts, sizes, places, sizes.T), expected)
    with pytest.raises(jax.errors.JaxRuntimeError, match="of its output, which has 6"):
        fn(x, output, starts, sizes, places + 3, sizes.T).block_until_ready()


def test_replicas_with_a_combiner_of_their_own():
    text = """
    func.func @main(%x: tensor<5000xi32>) -> (tensor<5000xi32>, tensor<ui32>) {
      %y = "stablehlo.all_reduce"(%x) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %product = stablehlo.multiply %a, %b : tensor<i32>
          %sum = stablehlo.add %a, %b : tensor<i32>
          %both = stablehlo.add %sum, %product : tensor<i32>
          stablehlo.return %both : tensor<i32>
      }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>}
        : (tensor<5000xi32>) -> tensor<5000xi32>
      %id = stablehlo.replica_id : tensor<ui32>
      return %y, %id : tensor<5000xi32>, tensor<ui32>
    }"""
    devices = tuple(jax.devices("oneapi"))
    options = compiler.get_compile_options(4, 1, np.array(devices))
    executable = devices[0].client.compile_and_load(text, _jax.DeviceList(devices), options)
    x = whole(4, 5000, dtype="int32")
    rows = jax.device_put(x.ravel(), jax.NamedSharding(mesh_of(), jax.P("i")))
    results, ids = executable.execute_sharded([rows]).disassemble_into_single_device_arrays()
    assert_array_equal(results, [(x + 1).prod(0) - 1] * 4)
    assert [int(each) for each in ids] == [0, 1, 2, 3]


def test_the_timeline_shows_the_collective_on_each_device(tmp_path):
    with jax.profiler.trace(tmp_path):
        total(whole(4, 3, 5)).block_until_ready()
    (path,) = tmp_path.rglob("*.xplane.pb")
    planes = {plane.name: plane for plane in jax.profiler.ProfileData.from_file(str(path)).planes}
    for device in range(4):
        events = [event for line in planes[f"/device:GPU:{device}"].lines for event in line.events]
        (exchange,) = [e for e in events if dict(e.stats).get("kernel") == "all-gather"]
        assert "psum" in exchange.name


def test_collectives_in_loops():
    def fn(x):
        ring = [(i, (i + 1) % 4) for i in range(4)]
        x = lax.fori_loop(0, 1001, lambda _, x: lax.ppermute(x, "i", ring), x)
        return lax.while_loop(lambda x: lax.psum(x, "i") < 100, lambda x: x * 2, x)

    assert on_each(fn)(np.arange(4)).tolist() == [96, 0, 32, 64]


def test_threads_may_launch_at_once_on_devices_in_any_order():
    def launch(order):
        fn, x = on_each(lambda x: lax.psum(x, "i") % 7 + x, mesh_of(order=order)), np.arange(4)
        y = x
        for _ in range(200):
            x, y = x.sum() % 7 + x, fn(y)
        assert_array_equal(y, x)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(launch, [(0, 1, 2, 3), (3, 2, 1, 0), (1, 0, 3, 2), (0, 1, 2, 3)]))


@pytest.mark.sample
def test_a_failure_fails_the_peers_and_nothing_later():
    def refuse_two(x):
        if x[0] == 2:
            raise ValueError("not two")
        return x

    x = np.arange(4, dtype=np.float32).repeat(100_003).reshape(4, -1)
    checked = functools.partial(jax.pure_callback, refuse_two, x[0])
    inside = on_each(lambda x: lax.psum(checked(x), "i"))
    for failing in (inside, lambda x: total(on_each(checked)(x))):
        for shard in range(4):
            with pytest.raises(jax.errors.JaxRuntimeError, match="not two"):
                failing(x).addressable_data(shard).block_until_ready()
    assert np.all(np.asarray(total(x)) == 6)


def test_a_collective_that_only_some_devices_reach_is_an_error():
    fn = on_each(lambda x: lax.cond(x > 1, lambda: lax.psum(x, "i"), lambda: x))
    with pytest.raises(jax.errors.JaxRuntimeError, match="not reached the same collective"):
        fn(np.arange(4)).block_until_ready()


def test_a_callback_may_run_a_collective():
    x = whole(4, 3, 5)
    outer = jax.jit(lambda x: jax.pure_callback(lambda x: np.asarray(total(np.asarray(x))), x, x))
    assert_array_equal(outer(x), [x.sum(0)] * 4)
