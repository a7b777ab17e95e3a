"""The passes alone: XLA:CPU runs each module before and after them, and must see no change."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib import _hlo

from tests.python.compiler.modules import from_function, from_text, processed, run_on_xla, to_text
from tests.python.ops.checks import (
    all_pairs,
    assert_matches,
    distinct,
    edge_values,
    integers,
    normal,
    whole,
)
from tools.compare import IDENTICAL, Tolerance


def check_module(proto, *args, tolerance=IDENTICAL):
    """Returns the opcodes that the passes leave."""
    simplified = processed("passes", proto)
    assert_matches(run_on_xla(simplified, *args), run_on_xla(proto, *args), tolerance)
    return re.findall(r"[\]})] ([a-z-]+)\(", to_text(simplified))


def check(fn, *args, **options):
    return check_module(from_function(fn, *args, keep_unused=True), *args, **options)


def random_view(x, generator):
    def pick(*options):
        return options[generator.integers(len(options))]

    def broadcast():
        rank = x.ndim + 1
        new = generator.integers(rank)
        dims = [*x.shape[:new], pick(1, 2, 3), *x.shape[new:]]
        return lax.broadcast_in_dim(x, dims, [d for d in range(rank) if d != new])

    def cut():
        starts = [pick(0, generator.integers(n)) for n in x.shape]
        limits = [
            pick(n, generator.integers(s, n) + 1) for s, n in zip(starts, x.shape, strict=True)
        ]
        return lax.slice(x, starts, limits, [pick(1, 1, 2) for _ in starts])

    def reshape():
        first = pick(*(n for n in range(1, 7) if x.size % n == 0))
        return x.reshape(pick((first, -1), (-1, 1, first), generator.permutation(x.shape or (1,))))

    def pad():
        widths = [(pick(0, 0, 2, -(n > 2)), pick(0, 1, -(n > 2)), pick(0, 0, 1)) for n in x.shape]
        return lax.pad(x, -1, widths)

    return pick(
        cut,
        cut,
        reshape,
        broadcast if x.ndim < 4 else cut,
        pad if x.size < 200 else cut,
        lambda: x.transpose(generator.permutation(x.ndim)),
        lambda: lax.rev(x, [d for d in range(x.ndim) if pick(True, False)]),
        lambda: jnp.concatenate([x, x + 100], generator.integers(x.ndim)) if x.ndim else x[None],
        lambda: (
            x * 2 + lax.broadcasted_iota("int32", x.shape, generator.integers(x.ndim))
            if x.ndim
            else x
        ),
    )()


@pytest.mark.parametrize("source", ["argument", "constant", "scalar"])
def test_random_chains_of_views(source):
    given = distinct(3, 4, dtype="int32")

    @jax.jit
    def chains(start):
        generator = np.random.default_rng(len(source))
        results = []
        for _ in range(40):
            x = start
            for _ in range(6):
                x = random_view(x, generator)
            results.append(x)
        return results

    check(lambda x: chains({"argument": x, "constant": given, "scalar": x[1, 2]}[source]), given)


def with_constant_arguments(proto, *vectors):
    """Edits the text, because jaxlib would fold constants itself or pass them as arguments."""
    callees, _, entry = (
        _hlo.XlaComputation(proto).as_hlo_text().partition("\n")[2].partition("ENTRY")
    )
    for number, vector in enumerate(vectors):
        entry = entry.replace(f"parameter({number})", f"constant({{{str(vector.tolist())[1:-1]}}})")
    return from_text(f"{callees}ENTRY{entry}")


def exact_ops(a, b):
    ops = [lax.add, lax.sub, lax.mul, lax.max, lax.min, lax.rem, lax.lt, lax.ge, lax.ne]
    results = [lax.neg(a), lax.sign(a), lax.select(a < b, a, b), a.astype("bool")]
    if jnp.issubdtype(a.dtype, jnp.integer):
        ops += [
            lax.div,
            lax.shift_left,
            lax.shift_right_arithmetic,
            lax.shift_right_logical,
            lax.bitwise_xor,
        ]
        results += [lax.clz(a), lax.population_count(a), ~a]
    else:
        results += [lax.round(a), jnp.round(a), lax.floor(a), lax.is_finite(a), lax.abs(a)]
    types = [
        "int8",
        "uint8",
        "int32",
        "uint32",
        "float16",
        "bfloat16",
        "float32",
        "float8_e4m3fn",
        "float8_e5m2",
    ]
    return (
        results
        + [op(a, b) for op in ops]
        + [lax.convert_element_type(a, jnp.dtype(t)) for t in types]
    )


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "float32"])
def test_folded_constants_equal_computed_values(dtype):
    values = edge_values(dtype)
    a, b = all_pairs(values[(values == 0) | ~(np.abs(values) < 1e-30)])
    computed = from_function(exact_ops, a, b)
    folded = processed("passes", with_constant_arguments(computed, a, b))
    assert set(re.findall(r"[\]})] ([a-z-]+)\(", to_text(folded))) <= {
        "constant",
        "broadcast",
        "tuple",
    }
    assert_matches(run_on_xla(folded), run_on_xla(computed, a, b))


def test_float_identities_keep_nan_and_the_sign_of_zero():
    x = np.array([0.0, -0.0, np.nan, np.inf, -2.0], "float32")
    identities = jax.jit(lambda x, zero, one: (x + zero, x * zero, x - x, x * one, x - zero))
    simplified = to_text(processed("passes", from_function(lambda x: identities(x, 0.0, 1.0), x)))
    assert [simplified.count(f" {op}(") for op in ["add", "multiply", "subtract"]] == [1, 1, 1]


def test_division_by_constant_and_small_powers_become_products():
    ops = check(
        lambda x: (x / 3, x**2.0, x**3.0, x**0.0), normal(9), tolerance=Tolerance(of_element=1)
    )
    assert not {"divide", "power"} & set(ops)


def test_dots_absorb_transposes_and_outer_products_are_no_dots():
    def products(a, b):
        return jax.nn.relu(a.transpose(0, 2, 1) @ b + b[0, 0]).transpose(0, 2, 1), jnp.einsum(
            "bik,bjk->bij", a[..., :1], b[..., :1]
        )

    ops = check(products, whole(2, 3, 4), whole(2, 3, 5), tolerance=Tolerance())
    assert ops.count("dot") == 1
    assert "transpose" not in ops


@pytest.mark.parametrize("start", [(0, 1), (2, 3), (3, 0), (1, 4), (-1, 0)])
def test_one_window_needs_no_gather_or_scatter(start):
    def fn(x, update, start):
        gather = lax.GatherDimensionNumbers((0, 1), (), (0, 1))
        scatter = lax.ScatterDimensionNumbers((0, 1), (), (0, 1))
        return lax.gather(x, start, gather, (2, 3), mode="clip"), lax.scatter_add(
            x, start, update, scatter, mode="drop"
        )

    ops = check(fn, distinct(4, 6), distinct(2, 3), np.array(start, "int32"))
    assert not {"gather", "scatter"} & set(ops)


def test_empty_arrays_are_never_computed_with():
    def fn(empty, x):
        return (
            empty.sum(0),
            empty.T @ empty,
            jnp.concatenate([empty, x]),
            jnp.pad(empty, 1),
            jnp.sort(empty),
            x.at[empty[:, 0].astype(int)].add(empty),
            lax.dynamic_update_slice(x, empty, (1, 0)),
            lax.gather(
                x, jnp.zeros((3, 0), int), lax.GatherDimensionNumbers((1, 2), (), ()), (1, 2)
            ),
        )

    ops = check(fn, np.zeros((0, 3), "float32"), normal(2, 3))
    assert not {"reduce", "dot", "concatenate", "pad", "sort", "scatter"} & set(ops)


def test_loop_keeps_only_the_state_and_work_that_it_needs():
    def fn(x, weights):
        def body(_, state):
            x, unused, same, two = state
            return x * two + jnp.floor(same), jnp.sin(unused), same, two

        return lax.fori_loop(0, 5, body, (x, x, weights, jnp.full(8, 2.0)))[::2]

    arguments = whole(8), whole(8, seed=1)
    assert "sine" not in check(fn, *arguments)
    before, _, entry = to_text(processed("passes", from_function(fn, *arguments))).partition(
        "ENTRY"
    )
    assert " floor(" in entry
    assert " floor(" not in before
    assert re.search(r"= \(s32\[\], f32\[8\]\{0\}, f32\[8\]\{0\}\) while\(", entry)


def test_nested_loops_and_constant_conditionals():
    def fn(x, n):
        def outer(i, state):
            a, b = lax.fori_loop(0, n, lambda j, s: (s[1] + x * 3, s[0] - i * j), state)
            return lax.fori_loop(0, 1, lambda _, a: a * 2, a), lax.switch(
                jnp.int32(7), [jnp.negative, jnp.abs], b
            )

        return lax.fori_loop(0, 3, outer, (x, x))

    ops = check(fn, integers(-5, 5, 6), np.int32(3))
    assert ops.count("while") == 2
    assert "conditional" not in ops


def test_barrier_keeps_equal_work_apart():
    assert check(lambda x: jnp.floor(x) + jnp.floor(x), normal(3)).count("floor") == 1
    assert (
        check(lambda x: jnp.floor(x) + jnp.floor(lax.optimization_barrier(x)), normal(3)).count(
            "floor"
        )
        == 2
    )


@pytest.mark.parametrize("algorithm", ["RNG_THREE_FRY", "RNG_PHILOX", "RNG_DEFAULT"])
def test_random_bits_are_those_of_xla(algorithm):
    def fn(key):
        cases = [
            ((), "uint32"),
            ((5, 3), "uint32"),
            ((3, 4, 2), "uint8"),
            ((7,), "uint64"),
            ((0,), "uint16"),
        ]
        return [
            lax.rng_bit_generator(key, s, t, getattr(lax.RandomAlgorithm, algorithm))
            for s, t in cases
        ]

    with jax.enable_x64():
        assert "rng-bit-generator" not in check(
            fn, np.array([5, 6, 2**32 - 2, 2**32 - 1], "uint32")
        )


ADD_AND_KEEP = """
body {
  x = f32[3] parameter(0)
  carry = f32[3] parameter(1)
  next = f32[3] OP(carry, x)
  ROOT both = (f32[3], f32[3]) tuple(next, next)
}
ENTRY e {
  xs = f32[3,5] parameter(0)
  start = f32[3] parameter(1)
  ROOT r = (f32[3,5], f32[3]) scan(xs, start), dimensions={1}, num_carries=1, to_apply=body, OPTIONS
}"""


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("op", "becomes"),
    [("add", "reduce-window"), ("maximum", "reduce-window"), ("subtract", "while")],
)
def test_scan(op, becomes, reverse):
    options = f"is_reverse={reverse}, is_associative={op != 'subtract'}".lower()
    expanded = processed(
        "passes", from_text(ADD_AND_KEEP.replace("OPTIONS", options).replace("OP", op))
    )
    assert f" {becomes}(" in to_text(expanded)
    xs, start = whole(3, 5), whole(3)
    order = slice(None, None, -1 if reverse else 1)
    steps = getattr(np, op).accumulate(np.column_stack([start, xs[:, order]]), 1)
    assert_matches(run_on_xla(expanded, xs, start), [steps[:, 1:][:, order], steps[:, -1]])


RARE_OPS = """
largest {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] maximum(a, b)
}
ENTRY e {
  x = f32[4,3] parameter(0)
  y = f32[4,3] parameter(1)
  p = f32[3] parameter(2)
  q = f32[3] exponential(p)
  low = f32[] constant(-0.5)
  high = f32[] constant(1)
  clamped = f32[4,3] clamp(low, x, high)
  mapped = f32[4,3] map(clamped, y), dimensions={0,1}, to_apply=largest
  inferred = f32[4,3] batch-norm-inference(mapped, q, p, p, q),
    epsilon=0.01, feature_index=1
  trained = (f32[4,3], f32[3], f32[3]) batch-norm-training(inferred, q, p),
    epsilon=0.01, feature_index=1
  normal = f32[4,3] get-tuple-element(trained), index=0
  mean = f32[3] get-tuple-element(trained), index=1
  variance = f32[3] get-tuple-element(trained), index=2
  ROOT r = (f32[4,3], f32[3], f32[3]) batch-norm-grad(normal, q, mean, variance, y),
    epsilon=0.01, feature_index=1
}"""


def test_ops_that_jax_does_not_emit():
    arguments = normal(4, 3), normal(4, 3, seed=1), normal(3)
    ops = check_module(from_text(RARE_OPS), *arguments, tolerance=Tolerance(of_largest=32))
    assert not [op for op in ops if op == "map" or op.startswith("batch-norm")]


def test_stochastic_convert_rounds_away_in_proportion():
    text = """ENTRY e {
      x = f32[4] parameter(0)
      bits = u32[4] parameter(1)
      ROOT r = s8[4] stochastic-convert(x, bits)
    }"""
    x, bits = (
        np.array([1.25, 1.25, -1.25, 300], "float32"),
        np.array([2**30 - 1, 2**30, 0, 0], "uint32"),
    )
    assert_matches(
        run_on_xla(processed("passes", from_text(text)), x, bits),
        [np.array([2, 1, -2, 127], "int8")],
    )
