"""Programs that the partitioner splits, on four devices, against XLA:CPU on four."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import NamedSharding, P, lax
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.sharding import AxisType
from numpy.testing import assert_array_equal

import train_sharded
from tests.python.ops.checks import whole
from tests.python.sharding.meshes import mesh_of

X, W = whole(8, 12), whole(12, 8)
square = functools.partial(mesh_of, (2, 2), ("a", "b"))


def placed(x, spec, mesh=None):
    return jax.device_put(x, NamedSharding(mesh or square(), spec))


def layout_of(array):
    return [(shard.device.id, shard.index) for shard in array.addressable_shards]


def mixture(x, w):
    return x @ w, jnp.roll(x, 3, 0)[1:7], x.max(0), w.T.reshape(4, 24), jnp.cumsum(w, 0)


@pytest.mark.parametrize("shardy", [True, False])
def test_values_and_shardings_equal_those_of_xla(shardy):
    def run(platform):
        mesh = square(platform, (1, 3, 0, 2))
        return jax.jit(mixture)(placed(X, P("a", "b"), mesh), placed(W, P(("b", "a")), mesh))

    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        for ours, theirs in zip(run("oneapi"), run("cpu"), strict=True):
            assert_array_equal(ours, theirs)
            assert layout_of(ours) == layout_of(theirs)
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)


def test_each_device_holds_and_computes_only_its_share():
    def cost(x):
        compiled = jax.jit(lambda x: jnp.tanh(x @ W)).lower(x).compile()
        memory = compiled.memory_analysis()
        sizes = memory.argument_size_in_bytes, memory.output_size_in_bytes
        return np.array([*sizes, compiled.cost_analysis()["flops"]])

    x = whole(256, 12)
    np.testing.assert_allclose(cost(placed(x, P(("a", "b")))), cost(x) / 4, rtol=0.1)


def test_explicit_meshes_constraints_and_resharding():
    with jax.set_mesh(square(axis_types=(AxisType.Explicit,) * 2)):
        x, w = jax.device_put(X, P("a", "b")), jax.device_put(W, P("b"))
        product = jnp.dot(x, w, out_sharding=P("a", "b"))
    assert_array_equal(product, X @ W)
    assert product.addressable_data(0).shape == (4, 4)
    columns = NamedSharding(square(), P(None, ("b", "a")))
    constrained = jax.jit(lambda x: lax.with_sharding_constraint(x + 1, columns))(placed(X, P("a")))
    assert layout_of(constrained) == layout_of(jax.device_put(X, columns))
    moved = placed(constrained, P("i"), mesh_of(order=(3, 1, 2, 0)))
    assert_array_equal(moved, X + 1)


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_a_batch_of_small_matrices_stays_split(axis_type):
    mesh, a = mesh_of(axis_types=(axis_type,)), whole(8, 3, 3) + 20 * np.eye(3, dtype=np.float32)
    with jax.set_mesh(mesh):
        _, logs = jnp.linalg.slogdet(placed(a, P("i"), mesh))
    np.testing.assert_allclose(logs, np.linalg.slogdet(a)[1], rtol=1e-6)
    assert logs.addressable_data(0).shape == (2,)


def test_split_matrices_have_the_eigenvectors_of_whole_ones():
    a, eigh = whole(8, 5, 5), jax.jit(jnp.linalg.eigh)
    split = placed(a, P("a"))
    np.testing.assert_allclose(eigh(split)[1], eigh(a)[1], atol=1e-6)
    assert "lapack" not in eigh.lower(split).compile().as_text().partition("ENTRY")[2]


def test_small_matrices_inside_shard_map():
    a = whole(4, 3, 3) + 20 * np.eye(3, dtype=np.float32)
    invert = jax.shard_map(jnp.linalg.inv, mesh=mesh_of(), in_specs=P("i"), out_specs=P("i"))
    np.testing.assert_allclose(jax.jit(invert)(a), np.linalg.inv(a), atol=1e-7)


def test_pmap_and_donation():
    x = jax.pmap(lambda x: x + 1)(X[:4])
    centred = jax.pmap(lambda x: x - lax.pmean(x, "i"), "i", donate_argnums=0)(x)
    assert_array_equal(centred, X[:4] - X[:4].mean(0))
    assert x.is_deleted()


def test_custom_partitioning_runs_for_every_compilation():
    def with_factor(factor):
        def partition(mesh, operands, result):
            return mesh, lambda x: x * factor, operands[0].sharding, (operands[0].sharding,)

        fn = custom_partitioning(lambda x: x)
        fn.def_partition(partition, sharding_rule="i j -> i j")
        return jax.jit(fn)(placed(X, P("a", "b")))

    for factor in (2, 3):
        assert_array_equal(with_factor(factor), X * factor)


def test_callbacks_see_the_whole_or_each_shard():
    wholes, shards = [], []

    @jax.jit
    def fn(x):
        jax.debug.callback(wholes.append, x)
        jax.debug.callback(shards.append, x, partitioned=True)
        return jax.pure_callback(lambda x: np.flip(np.asarray(x)), x, x)

    assert_array_equal(fn(placed(X, P(("a", "b")))), np.flip(X))
    jax.effects_barrier()
    assert_array_equal(wholes, [X])
    assert sorted(s.tolist() for s in shards) == sorted(s.tolist() for s in np.split(X, 4))


def test_offloading_inside_a_sharded_program():
    fn = jax.jit(lambda x: jax.device_put(x * 2, jax.memory.Space.Host))
    result = fn(placed(X, P("a", "b")))
    assert_array_equal(result, X * 2)
    assert result.sharding.memory_kind == "pinned_host"


@pytest.mark.parametrize("x", [lambda: X, lambda: placed(X, P("a"))])
def test_compiler_options_are_checked_and_change_nothing(x):
    for options in ({"xla_disable_hlo_passes": "dce"}, {"xla_enable_hlo_passes_only": "dce"}):
        assert jax.jit(jnp.sum, compiler_options=options)(x()) == X.sum()
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'xla_fast'"):
        jax.jit(jnp.sum, compiler_options={"xla_fast": True})(x())


def test_a_serialised_executable_keeps_its_shardings():
    arguments = placed(X, P("a", "b")), placed(W, P("b"))
    compiled = jax.jit(jnp.dot).lower(*arguments).compile()
    loaded = deserialize_and_load(*serialize(compiled))
    assert "all-reduce(" in loaded.as_text()
    assert_array_equal(loaded(*arguments), X @ W)
    assert layout_of(loaded(*arguments)) == layout_of(compiled(*arguments))


def test_the_example_has_the_loss_of_one_device(capsys):
    train_sharded.main(["--steps", "5", "--layers", "1"])
    output = capsys.readouterr().out
    assert "2 x 2 devices" in output
    assert float(output.split()[-1]) < 1e-4
