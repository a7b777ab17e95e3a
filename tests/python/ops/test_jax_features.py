"""Parts of JAX that reach the backend by a way of their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax
from jax._src.numpy.error import error_checking_behavior
from jax.experimental import pallas, sparse
from jax.experimental.sparse.linalg import spsolve
from jax.extend import core
from jax.interpreters import mlir

from tests.python.ops import checks
from tests.python.ops.checks import (
    REORDERED,
    assert_matches,
    check,
    distinct,
    integers,
    normal,
    run,
    whole,
    with_gradient,
)


@pytest.mark.parametrize("format", [sparse.BCOO, sparse.BCSR])
def test_sparse_products_and_their_gradient(format):
    dense, x = whole(13, 17) * (integers(0, 4, 13, 17) == 0), whole(17, 5)

    def multiply(dense, x):
        matrix = format.fromdense(dense, nse=80)
        return matrix.todense(), with_gradient(lambda x: matrix @ x)(x)

    dense = dense.astype(np.float32)
    assert_matches(run(multiply, dense, x), (dense, (dense @ x, (dense.T @ whole(13, 5),))))


def test_sparse_solve():
    dense, b = np.float32(np.eye(7) * 4 + np.eye(7, k=2) - np.eye(7, k=-1)), normal(7)

    def solve(dense, b):
        matrix = sparse.BCSR.fromdense(dense, nse=18)
        return spsolve(matrix.data, matrix.indices, matrix.indptr, b)

    assert_matches(run(solve, dense, b), np.linalg.solve(dense, b), REORDERED)


def test_pallas_in_interpret_mode():
    def kernel(a, b, out):
        out[...] = a[...] @ b[...] + pallas.program_id(0)

    product = pallas.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((16, 24), jnp.float32),
        grid=(2, 3),
        in_specs=[
            pallas.BlockSpec((8, 5), lambda i, _: (i, 0)),
            pallas.BlockSpec((5, 8), lambda _, j: (0, j)),
        ],
        out_specs=pallas.BlockSpec((8, 8), lambda i, j: (i, j)),
        interpret=True,
    )
    a, b = whole(16, 5), whole(5, 24)
    assert_matches(run(product, a, b), a @ b + np.float32(np.arange(16)[:, None] // 8))


@pytest.mark.parametrize("rows", [4, 21])
def test_a_shape_polymorphic_export(rows):
    def function(x):
        return jnp.cumsum(x.reshape(-1))[::2] * x.shape[0], jnp.sort(x, 0), jnp.linalg.qr(x)[1]

    shape = export.symbolic_shape("rows, 4", constraints=["rows >= 4"])
    signature = jax.ShapeDtypeStruct(shape, jnp.float32)
    exported = export.export(jax.jit(function), platforms=[checks.PLATFORM])(signature)
    x = whole(rows, 4)
    assert_matches(run(exported.call, x), run(function, x, platform="cpu"), REORDERED)


@pytest.mark.parametrize("platforms", [["cpu"], ["tpu", "cpu", "cuda"]])
def test_an_export_for_the_cpu(platforms):
    def function(x):
        return jnp.linalg.cholesky(x @ x.T + 9 * jnp.eye(5)), jnp.sort(x)

    x = whole(5, 5)
    check(export.export(jax.jit(function), platforms=platforms)(x).call, x, tolerance=REORDERED)


def test_an_export_for_other_platforms_is_refused():
    exported = export.export(jax.jit(jnp.sin), platforms=["tpu"])(whole(5))
    with pytest.raises(ValueError, match=r"used on .*oneapi"):
        run(exported.call, whole(5))


@pytest.mark.sample
@pytest.mark.parametrize(
    ("others", "chosen"), [(["tpu"], 0), (["default"], 1), (["cuda", checks.PLATFORM], 2)]
)
def test_the_branch_for_the_cpu_is_the_last_resort(others, chosen):
    branches = {name: lambda x, n=n: x + n for n, name in enumerate(["cpu", *others])}
    x = whole(5)
    assert_matches(run(lambda x: lax.platform_dependent(x, **branches), x), x + chosen)


@pytest.mark.sample
@pytest.mark.parametrize(
    ("others", "chosen"), [(["tpu"], 0), ([None], 1), (["cuda", checks.PLATFORM], 2)]
)
def test_the_rule_for_the_cpu_is_the_last_resort(others, chosen):
    jax.devices(checks.PLATFORM)  # JAX knows the name once it has loaded the plugin
    primitive = core.Primitive("add_by_platform")
    primitive.def_abstract_eval(lambda x: x)
    for n, name in enumerate(["cpu", *others]):
        rule = mlir.lower_fun(lambda x, n=n: x + n, multiple_results=False)
        mlir.register_lowering(primitive, rule, platform=name)
    assert_matches(run(primitive.bind, whole(5)), whole(5) + chosen)


@pytest.mark.parametrize("function", [lax.asin, lax.cosh, lax.logistic, lax.sinh])
def test_our_own_formulas_are_not_subject_to_error_checks(function):
    x = np.float32([0, 0.5, 2, np.nan])
    with error_checking_behavior(all="raise"):
        got = run(function, x)
    assert_matches(got, run(function, x, platform="cpu"), REORDERED)


def test_control_dependencies():
    def scheduled(x):
        square, double = x @ x, x + x
        jax.ffi.ffi_call("control_dep", (), has_side_effect=True)(double, square)
        return square + double

    check(scheduled, whole(5, 5))


def test_ragged_dot():
    check(lax.ragged_dot, whole(11, 5), whole(4, 5, 9), np.int32([3, 0, 6, 1]))


def test_approximate_top_k_is_exact():
    check(lambda x: (lax.approx_max_k(x, 5), lax.approx_min_k(x, 3, 0)), distinct(7, 300))


def test_a_composite_runs_its_decomposition():
    check(lax.composite(lambda x, y: x * y + 1, "test.multiply_add"), whole(9), whole(9, seed=1))


@pytest.mark.parametrize("algorithm", ["F32_F32_F32", "BF16_BF16_F32", "BF16_BF16_F32_X3"])
def test_dot_algorithms(algorithm):
    a, b = whole(9, 33), whole(33, 7)
    assert_matches(run(lambda a, b: lax.dot(a, b, precision=algorithm), a, b), a @ b)


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_bit_generators_give_the_bits_of_xla(algorithm):
    key = distinct(4, dtype="uint32")
    check(lambda key: lax.rng_bit_generator(key, (5, 7), algorithm=algorithm), key)


def test_an_array_of_more_elements_than_int32_counts():
    rows, columns = 2**15 + 1, 2**16 + 3

    def fill_and_read(row, column):
        x = lax.optimization_barrier(row[:, None] + column)
        x = x.at[-1, -1].set(100)
        return x[-1, -9:], x[row.astype("int32") + rows - 9, 5], x.max(1)[-2:], x.max()

    row, column = whole(rows, dtype="int8"), whole(columns, dtype="int8")
    tail = np.int8([*(row[-1] + column[-9:-1]), 100])
    gathered = row[row.astype("int32") + rows - 9] + column[5]
    want = tail, gathered, np.int8([row[-2] + column.max(), 100]), np.int8(100)
    assert_matches(run(fill_and_read, row, column), want)
