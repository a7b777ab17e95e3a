"""The value checks: a small program for each kind of kernel, in sizes that leave short tiles."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxe._bench import values
from jaxe._bench.accuracy import math_functions
from jaxe._bench.programs import checked
from jaxe._bench.row import CHECKS, Result, Row, Run, unsized
from jaxe._bench.values import operand, real, skewed, whole


def _transfers(device: Any, _: float) -> Result:
    """From one byte to several staging buffers, and from arrays that are not dense."""
    arrays = values.make_all(whole(256, n, dtype="uint8") for n in (1, 4099, 20_000_003))
    matrix = values.make_all([real(301, 203)])[0]
    arrays += [matrix.T, matrix[::2, 1:]]
    return values.compare(jax.device_put(arrays, device), arrays, 0)


def _eager_ops(device: Any, _: float) -> Result:
    """Single ops have kernels of their own, which serve any shape."""

    def compute(x: Any, xp: Any) -> Any:
        return x + x, xp.exp(x), x.T, x.sum(0), x.max(1), x @ x.T, x[1:, ::2]

    arrays = values.make_all([real(5, 7), real(33, 130)])
    got = [compute(jax.device_put(x, device), jnp) for x in arrays]
    return values.compare(got, [compute(x, np) for x in arrays])


def _all_devices(device: Any, _: float) -> Result:
    devices = device.client.local_devices()
    if len(devices) == 1:
        return Result("skipped", "there is one device")
    x = values.make_all([whole(1000, len(devices), 5001)])[0]
    rows = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), "rows"), jax.P("rows"))
    got = jax.jit(lambda x: x - x.sum(0))(jax.device_put(x, rows))
    return values.compare(got, x - x.sum(0))


def _whole_quotients() -> Run:
    """Multiplying by a reciprocal makes 82 / 41 less than 2, which `astype(int)` turns into 1."""
    quotient, divisor = np.mgrid[1:101, 1:101].astype(np.float32)
    return checked(
        lambda product, divisor: (product / divisor, jnp.sqrt(divisor * divisor)),
        lambda _: quotient * divisor,
        lambda _: divisor,
        reference=lambda *_: (quotient, divisor),
        tolerance=0,
    )


def _integers(x: Array, y: Array) -> Any:
    return x // y, x % y, x * x, x >> (y & 31), lax.population_count(x), x.astype(jnp.int8) * 3


def _conversions(x: Array) -> Any:
    return [x.astype(dtype) for dtype in (jnp.bfloat16, jnp.float16, jnp.float8_e4m3fn, jnp.int32)]


def _pool(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (3, 3), (2, 2), "SAME")


def _overlapping(x: Array, starts: Array, windows: Array) -> Array:
    return lax.scatter_add(x, starts, windows, lax.ScatterDimensionNumbers((1,), (), (0,)))


def _shift_in_place(x: Array) -> Array:
    return lax.fori_loop(0, 3, lambda i, x: lax.dynamic_update_slice(x, x[:500] + 1, (i + 1,)), x)


def _collatz(start: Array) -> Any:
    """The number of trips depends on the data."""

    def step(state: Any) -> Any:
        trips, x = state
        return trips + 1, jnp.where(x == 1, 1, jnp.where(x % 2 == 0, x // 2, 3 * x + 1))

    return lax.while_loop(lambda state: state[1].max() > 1, step, (0, start))


def _large_loop(x: Array) -> Array:
    """Its kernels are too large to become one, so they are launched or replayed for each trip."""

    def step(trip: Array, x: Array) -> Array:
        return lax.cond(trip % 3 == 0, lambda: x.T + trip, lambda: jnp.roll(x, 1, 0) ^ x)

    return lax.fori_loop(0, 10, step, lax.fori_loop(0, 40, lambda i, x: jnp.roll(x, 1) + i, x))


def _recurrence(weights: Array, inputs: Array) -> Any:
    return lax.scan(lambda h, x: (jnp.tanh(weights @ h + x),) * 2, inputs[0], inputs)


def _callback(x: Array) -> Array:
    return jax.pure_callback(np.negative, jax.ShapeDtypeStruct(x.shape, x.dtype), x + 1) * 2


def _factorisations(x: Array) -> Any:
    definite = x @ x.mT + x.shape[-1] * jnp.eye(x.shape[-1])
    return jnp.linalg.cholesky(definite), jnp.linalg.solve(definite, x)


def _matmuls(dtype: str, precision: str | None = None) -> Run:
    """Sizes that suit block reads with either operand transposed, and odd sizes that do not."""
    sums = {"int8": "int32", "float64": "float64"}.get(dtype, "float32")

    def products(*matrices: Array) -> list[Array]:
        a, b, turned_a, turned_b, odd_a, odd_b = matrices
        pairs = [(a, b), (turned_a.T, b), (a, turned_b.T), (odd_a, odd_b)]
        return [jnp.dot(*pair, precision=precision, preferred_element_type=sums) for pair in pairs]

    shapes = [(144, 96), (96, 272), (96, 144), (272, 96), (131, 77), (77, 67)]
    return checked(
        products,
        *(operand(dtype, *shape) for shape in shapes),
        tolerance=values.TF32_TOLERANCE if precision else None,
        x64=dtype == "float64",
    )


def _convolution(layout: str, stride: int = 1, groups: int = 1) -> Callable[..., Array]:
    return lambda images, filters: lax.conv_general_dilated(
        images,
        filters,
        (stride, stride),
        "SAME",
        dimension_numbers=(layout, "HWIO", layout),
        feature_group_count=groups,
    )


def _gradient(function: Callable[..., Array]) -> Callable[..., Any]:
    return lambda *arguments: jax.grad(lambda all: jnp.sin(function(*all)).sum())(arguments)


def _runs() -> dict[str, Run]:
    return {
        "transfers": _transfers,
        "elementwise": checked(lambda x: jnp.sin(x)[::-1] + jnp.exp(x) * x, real(30_001)),
        "whole_quotients": _whole_quotients(),
        "integers": checked(
            _integers, whole(2**31, 5003, least=-(2**31)), whole(999, 5003, least=1)
        ),
        "conversions": checked(_conversions, real(5003, scale=400), tolerance=0),
        "random_bits": checked(lambda x: jax.random.bits(jax.random.key(x), (5003,)), whole(99)),
        "eager_ops": _eager_ops,
        "transpose": checked(lambda x, y: x.T + y, real(170, 333), real(333, 170)),
        "gather": checked(
            lambda x, rows: jnp.concatenate([x[rows], jnp.pad(x[::2, 1:], ((0, 0), (1, 0)))]),
            real(90, 37),
            whole(90, 201),
        ),
        "sum": checked(lambda x: (x * x).sum(), real(200_003)),
        "reduce_columns": checked(lambda x: (x.argmax(0), x.sum(0)), real(3001, 21)),
        "softmax": checked(jax.nn.softmax, real(9, 701, scale=4)),
        "norm_gradient": checked(_gradient(jax.nn.standardize), real(12, 301)),
        "pool_gradient": checked(_gradient(_pool), real(61, 60)),
        "cumulative": checked(
            lambda x, y: (jnp.cumsum(x), lax.cummax(y, 1), jnp.cumsum(y, 0)),
            whole(99, 90_001),
            real(37, 601),
        ),
        "sort": checked(lambda x, y: (jnp.argsort(x), jnp.sort(y)), whole(999, 4501), real(13, 37)),
        "top_k": checked(lambda x: lax.top_k(x + 1, 5), real(3, 301)),
        "scatter": checked(
            lambda x, rows, updates: x.at[rows].add(updates),
            real(20, 8),
            whole(20, 301),
            real(301, 8),
        ),
        "scatter_overlap": checked(_overlapping, real(400), whole(100, 9, 1), real(9, 300)),
        "skewed_histogram": checked(lambda x: jnp.bincount(x, length=7), skewed(7, 100_003)),
        "update_in_place": checked(_shift_in_place, real(600)),
        "while_loop": checked(_collatz, whole(1000, 300, least=1)),
        "large_loop": checked(_large_loop, whole(1000, 500, 500)),
        "scan": checked(_recurrence, real(24, 24, scale=0.3), real(50, 24)),
        "callback": checked(_callback, real(1001)),
        "dot_f32": _matmuls("float32"),
        "dot_bf16": _matmuls("bfloat16"),
        "dot_f16": _matmuls("float16"),
        "dot_s8": _matmuls("int8"),
        "dot_tf32": _matmuls("float32", "high"),
        "dot_deep": checked(lambda a, b: jnp.tanh(a @ b / 30), real(17, 4100), real(4100, 19)),
        "dot_batched": checked(
            lambda a, b, bias: jax.nn.relu((a * 2) @ b + bias),
            *(real(*shape, dtype="bfloat16") for shape in [(3, 70, 64), (3, 64, 50), (50,)]),
        ),
        "conv_f32": checked(_convolution("NCHW"), real(2, 8, 14, 15), real(3, 3, 8, 70)),
        "conv_bf16": checked(
            _convolution("NHWC", stride=2, groups=2),
            real(2, 17, 15, 32, dtype="bfloat16"),
            real(3, 3, 16, 48, dtype="bfloat16"),
        ),
        "conv_gradient": checked(
            _gradient(_convolution("NHWC")), real(2, 9, 9, 12), real(3, 3, 12, 20, scale=0.2)
        ),
        "causal_attention": checked(
            lambda *qkv: jax.nn.dot_product_attention(*qkv, is_causal=True), *[real(70, 2, 32)] * 3
        ),
        "fft": checked(lambda x, y: (jnp.fft.fft(x), jnp.fft.rfft(y)), real(3, 512), real(2, 60)),
        "small_linalg": checked(_factorisations, real(5, 4, 4)),
        "large_linalg": checked(_factorisations, real(70, 70)),
        "math_f32": math_functions("float32"),
        "x64_scalar": checked(lambda x, factor: x * factor, real(1001), lambda _: 2.5, x64=True),
        "int64": checked(_integers, *[whole(2**62, 1001, dtype="int64", least=1)] * 2, x64=True),
        "float64": checked(
            lambda x: (jnp.cumsum(x / (2 + x)), (x * x).sum(), x.astype(jnp.float32)),
            real(5003, dtype="float64"),
            x64=True,
        ),
        "dot_f64": _matmuls("float64"),
        "math_f64": math_functions("float64"),
        "all_devices": _all_devices,
    }


def rows() -> dict[str, Row]:
    return {name: unsized(CHECKS, run) for name, run in _runs().items()}
