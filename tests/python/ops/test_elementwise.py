import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.python.ops.checks import (
    FLOATS,
    SIGNED,
    UNSIGNED,
    all_pairs,
    check,
    check_numpy,
    edge_values,
    integers,
    normal,
    whole,
)
from tools.compare import IDENTICAL, Tolerance

COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]


def apply_all(functions):
    return lambda *args: {function.__name__: function(*args) for function in functions}


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integer_operations_at_the_edges(dtype):
    shifts = [lax.shift_left, lax.shift_right_arithmetic, lax.shift_right_logical]
    bitwise = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
    arithmetic = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min]
    binary = apply_all(arithmetic + shifts + bitwise + COMPARISONS)
    unary = apply_all([lax.neg, lax.sign, lax.bitwise_not, lax.clz, lax.population_count, abs])
    check(lambda x, y: (binary(x, y), unary(x)), *all_pairs(edge_values(dtype)))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int8"])
def test_integer_division_by_constants(dtype):
    def divide(xp, x):
        return [(x // d, x % d, xp.fmod(x, d)) for d in np.array([1, 2, 7, 64], dtype)]

    check_numpy(divide, edge_values(dtype))


def test_boolean_operations():
    logic = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.max, lax.min]
    binary = apply_all(logic + COMPARISONS)
    check(lambda x, y: (binary(x, y), ~x), *all_pairs(np.tile(edge_values("bool"), 3)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_operations_at_the_edges(dtype):
    def round_to_even(x):
        return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)

    def clamp(x, y):
        return lax.clamp(np.array(-2, dtype), x, abs(y) + 1)

    unary = [lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, round_to_even]
    binary = [lax.max, lax.min, lax.rem, jnp.copysign, clamp, *COMPARISONS]
    check(
        lambda x, y: (apply_all([*unary, lax.is_finite])(x), apply_all(binary)(x, y)),
        *all_pairs(edge_values(dtype)),
        tolerance=IDENTICAL,
    )


@pytest.mark.sample
def test_activations_and_their_gradients():
    def activations(x):
        names = ["sigmoid", "gelu", "silu", "softplus", "elu", "relu", "log_sigmoid", "tanh"]
        return {name: jax.vmap(jax.value_and_grad(getattr(jax.nn, name)))(x) for name in names}

    x = np.concatenate([3 * normal(1001), np.float32([0, 20, -20])])
    check(activations, x, tolerance=Tolerance(of_element=8, of_largest=32))


def test_special_functions():
    functions = apply_all([lax.lgamma, lax.digamma, lax.erfc, lax.erf_inv, lax.bessel_i0e])
    x = np.linspace(0.01, 0.99, 67, dtype=np.float32)
    check(functions, x, tolerance=Tolerance(of_element=16, of_largest=8))


@pytest.mark.parametrize("source", ["bool", "int8", "int32", "int64", "uint32", "uint64", *FLOATS])
def test_conversions_round_and_saturate(source):
    def convert(x, _x64):
        return {target: x.astype(target) for target in ["bool", *SIGNED, *UNSIGNED, *FLOATS]}

    x = edge_values(source)
    if source in FLOATS:
        x = x[abs(x) != jnp.finfo(source).tiny]  # would be a denormal, which XLA:CPU flushes
    check(convert, np.tile(x, 3), np.int64(0), tolerance=IDENTICAL)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_narrow_float_widens_and_ties_round_to_even(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        ties = wide[:-1] / 2 + wide[1:] / 2
    near_ties = np.stack([ties, np.nextafter(ties, -np.inf), np.nextafter(ties, np.inf)])
    check_numpy(
        lambda _, x, y: (x.astype("float32"), y.astype(dtype)),
        every,
        near_ties,
        tolerance=IDENTICAL,
    )


def test_bitcasts_between_widths():
    def bitcasts(x):
        narrow = lax.bitcast_convert_type(x, jnp.uint8)
        return (
            narrow,
            [lax.bitcast_convert_type(x, t) for t in (jnp.int32, jnp.uint16)],
            (lax.bitcast_convert_type(narrow[::-1], jnp.float32)),
        )

    check(bitcasts, normal(5, 19))


def test_reduce_precision():
    formats = [(5, 10), (8, 7), (4, 3), (8, 0)]
    x = np.concatenate([edge_values("float32"), 100 * normal(40)])
    check(lambda x: [lax.reduce_precision(x, *f) for f in formats], x, tolerance=IDENTICAL)


def test_complex_arithmetic():
    def arithmetic(xp, z, w):
        return z + w, z * w, z / w, abs(z), z.conj(), z.imag, xp.exp(z), xp.log(z), xp.sqrt(z)

    z, w = (normal(37, seed=seed) + 1j * normal(37, seed=seed + 2) for seed in range(2))
    check_numpy(arithmetic, z, w, tolerance=Tolerance(of_element=8, of_largest=1))


@pytest.mark.sample
@pytest.mark.parametrize(
    "shape", [(), (0,), (1,), (7,), (3, 0, 2), (33, 5), (300_007,), (517, 259)]
)
def test_a_chain_of_mixed_types_at_any_size(shape):
    def chain(xp, x, n, mask):
        y = xp.where(mask, x * 3 - n, -x)
        return y, (y > 0) ^ mask, y.astype("int16") + n

    check_numpy(
        chain, whole(*shape), whole(*shape, dtype="int8", seed=1), whole(*shape, dtype=bool)
    )


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 1, 9), (3, 1), (9,)],
        [(1031, 1), (1, 131), ()],
        [(40_001, 3), (3,), (40_001, 1)],
        [(2, 1, 3, 1, 2, 1, 3), (3, 1, 2, 1, 2, 1), (1,)],
    ],
)
def test_operands_broadcast(shapes):
    check_numpy(lambda _, x, y, z: x * y + z, *(whole(*shape) for shape in shapes))


def test_select_among_many_and_by_a_scalar():
    def select(which, flag, *cases):
        return lax.select_n(which, *cases), lax.select(flag, *cases[:2])

    check(select, integers(0, 4, 3, 11), np.True_, *(normal(3, 11, seed=i) for i in range(4)))


def test_simplification_keeps_nan_infinity_and_negative_zero():
    def tempting(xp, x):
        return x * 0, x - x, x / x, x != x, x * 1, xp.maximum(x, -np.inf), ~(x < 1), (x + 1e8) - x

    check_numpy(tempting, edge_values("float32"), tolerance=IDENTICAL)


def test_a_kernel_with_more_operands_than_a_launch_takes():
    check_numpy(lambda _, xs: sum(xs), [whole(9, seed=seed) for seed in range(600)])


def test_a_long_chain_of_diamonds():
    def diamonds(xp, x):
        for shift in range(1, 31):
            x = x + xp.roll(x, shift)
        return x

    check_numpy(diamonds, whole(67, dtype="int32"))
