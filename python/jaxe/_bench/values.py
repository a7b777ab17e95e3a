"""Random inputs that are made only when needed, and the comparison of results with a reference."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxe._bench.row import Result

Input = Callable[[np.random.Generator], Any]

# As shares of an array's largest value, since sums cancel. Other types must be equal.
_TOLERANCES = {
    "bfloat16": 2e-2,
    "float16": 3e-3,
    "float32": 5e-5,
    "complex64": 5e-5,
    "float64": 1e-12,
    "complex128": 1e-12,
}
# Rounding both operands to 10 bits of mantissa.
TF32_TOLERANCE = 3e-3


def real(*shape: int, dtype: Any = "float32", scale: float = 1) -> Input:
    """Uniform between -scale and scale."""

    def make(random: np.random.Generator) -> np.ndarray:
        values = random.random(shape, np.float64 if dtype == "float64" else np.float32)
        values -= 0.5
        values *= 2 * scale
        return values.astype(dtype, copy=False)

    return make


def whole(below: int, *shape: int, dtype: Any = "int32", least: int = 0) -> Input:
    return lambda random: random.integers(least, below, shape, dtype)


def operand(dtype: str, *shape: int) -> Input:
    if dtype == "int8":
        return whole(128, *shape, dtype=dtype, least=-128)
    return real(*shape, dtype=dtype)


def skewed(bins: int, count: int) -> Input:
    """Nine in ten fall into the first bin."""
    return lambda random: whole(bins, count)(random) * (whole(10, count)(random) == 0)


def make_all(inputs: Iterable[Input]) -> list[Any]:
    random = np.random.default_rng(0)
    return [make(random) for make in inputs]


def _widened(array: np.ndarray) -> np.ndarray:
    is_narrow = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4
    return array.astype(np.float32) if is_narrow else array


def on_xla_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function as a reference: on XLA:CPU, and with float32 for narrower floats."""

    def reference(*arguments: Any) -> Any:
        wide = jax.tree.map(lambda x: _widened(x) if isinstance(x, np.ndarray) else x, arguments)
        return jax.jit(function)(*jax.device_put(wide, jax.devices("cpu")[0]))

    return reference


@np.errstate(all="ignore")
def compare(got: Any, want: Any, tolerance: float | None = None) -> Result:
    """Of two pytrees. Without a tolerance, each array has that of its type."""
    worst = 0.0
    pairs = zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True)
    for number, pair in enumerate(pairs):
        ours, theirs = map(np.asarray, pair)
        if ours.shape != theirs.shape:
            return Result("wrong", f"result {number} has shape {ours.shape}, not {theirs.shape}")
        allowed = _TOLERANCES.get(ours.dtype.name, 0) if tolerance is None else tolerance
        ours, theirs = _widened(ours), _widened(theirs)
        wrong = ours != theirs
        if not wrong.any():
            continue
        if jnp.issubdtype(ours.dtype, jnp.inexact):
            largest = np.abs(theirs).max(where=np.isfinite(theirs), initial=0)
            errors = np.abs(ours - theirs) / largest
            differs = wrong & ~(np.isnan(ours) & np.isnan(theirs))
            wrong = differs & ~(errors <= allowed)
            worst = max(worst, float(np.max(errors, where=differs & ~wrong, initial=0)))
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            return Result(
                "wrong",
                f"{wrong.sum()} of {wrong.size} values of result {number} differ. "
                f"At {list(map(int, at))} it is {ours[at]!s}, not {theirs[at]!s}",
            )
    return Result(error=worst)
