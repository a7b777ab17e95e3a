"""Where jaxe wants other HLO for a primitive than JAX would give it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxe import _ragged_dot
from jaxe._jax import cuda, rules

_LARGEST_TRACED_PERMUTATION = 1024


def _asks_for_jacobi(_: Any, *, algorithm: Any, subset_by_index: Any, **__: Any) -> bool:
    return subset_by_index is None and algorithm is lax.linalg.EighImplementation.JACOBI


def _is_real(x: Any, **_: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def _is_complex(x: Any, **_: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.complexfloating)


def _widened(function: Callable[[Array], Array], x: Array, **_: Any) -> Array:
    """A narrow float is rounded once, at the end."""
    return function(x.astype(jnp.float32) if x.dtype.itemsize < 4 else x).astype(x.dtype)


def _half_exp(x: Array) -> Array:
    """exp(x) / 2, without overflowing early. JAX's exp(x - log 2) loses up to 500 ulps."""
    root = lax.exp(x * 0.5)
    return root * 0.5 * root


def _sinh(x: Array) -> Array:
    size = abs(x)
    near = lax.expm1(size)
    return jnp.copysign(jnp.where(size < 40, (near + near / (near + 1)) * 0.5, _half_exp(size)), x)


def _cosh(x: Array) -> Array:
    half = _half_exp(abs(x))
    return jnp.maximum(half + 0.25 / half, 1)


def _times_i(z: Array) -> Array:
    return lax.complex(-z.imag, z.real)


def _complex_sinh(z: Array) -> Array:
    """JAX's difference of two exponentials cancels near zero."""
    return _times_i(lax.sin(-_times_i(z)))


def _complex_cosh(z: Array) -> Array:
    return lax.cos(_times_i(z))


def _asin(x: Array) -> Array:
    return lax.atan2(x, lax.sqrt((1 - x) * (1 + x)))


def _logistic(x: Array) -> Array:
    return 1 / (1 + lax.exp(-x))


def _has_wide_operand(*operands: Any, **_: Any) -> bool:
    return any(x.dtype.itemsize > 1 for x in operands)


def _scaled_matmul(
    a: Array, b: Array, a_scales: Array, b_scales: Array, *, preferred_element_type: Any
) -> list[Array]:
    """`lax.scaled_dot` scales in bfloat16, which is exact for floats of up to 8 bits only."""
    dtype = jnp.float64 if preferred_element_type == jnp.float64 else jnp.float32

    def scaled(x: Array, scales: Array) -> Array:
        block = x.shape[2] // scales.shape[2]
        return x.astype(dtype) * jnp.repeat(scales.astype(dtype), block, axis=2)

    product = jnp.einsum("bmk,bnk->bmn", scaled(a, a_scales), scaled(b, b_scales))
    return [product.astype(preferred_element_type)]


def _has_plain_lines(x: Any, *, k: Any, **_: Any) -> bool:
    return all(isinstance(size, int) for size in (*x.shape, k)) and not any(x.sharding.spec)


def _exact_top_k(x: Array, **params: Any) -> list[Array]:
    """JAX's rule for `approx_max_k` sorts the whole line."""
    axis = params["reduction_dimension"]
    count = jax.eval_shape(partial(lax.approx_top_k_p.bind, **params), x)[0].shape[axis]
    signed = jnp.positive if params["is_max_k"] else jnp.negative
    values, positions = lax.top_k(jnp.moveaxis(signed(x), axis, -1), count)
    return [jnp.moveaxis(each, -1, axis) for each in (signed(values), positions)]


def _has_batch_of_pivots(swaps: Any, *, permutation_size: Any) -> bool:
    sizes = (*swaps.shape, permutation_size)
    if not all(isinstance(size, int) for size in sizes) or any(swaps.sharding.spec):
        return False
    return swaps.size > swaps.shape[-1] and permutation_size <= _LARGEST_TRACED_PERMUTATION


def _permutation(swaps: Array, *, permutation_size: int) -> Array:
    """Each row follows the swaps backwards by itself. JAX's rule takes two scatters for a swap."""

    def undo(origins: Array, swap: tuple[Array, Array]) -> tuple[Array, None]:
        row, other = swap[0], swap[1][..., None]
        # As in indexing, a row out of range is read at the nearest end, and not written.
        read = other.clip(0, permutation_size - 1)
        return jnp.where(origins == row, read, jnp.where(origins == other, row, origins)), None

    swaps = jnp.where(swaps < 0, swaps + permutation_size, swaps)
    shape = (*swaps.shape[:-1], permutation_size)
    steps = lax.iota(swaps.dtype, swaps.shape[-1]), jnp.moveaxis(swaps, -1, 0)
    rows = lax.broadcasted_iota(swaps.dtype, shape, len(shape) - 1)
    return lax.scan(undo, rows, steps, reverse=True, unroll=16)[0]


def install() -> None:
    cuda.lower_scaled_matmul()
    rules.lower_as_function_if(_has_wide_operand, cuda.scaled_matmul_p, _scaled_matmul)
    rules.lower_as_function_if(_has_plain_lines, lax.approx_top_k_p, _exact_top_k)
    rules.lower_as_function_if(_ragged_dot.applies, rules.ragged_dot_p, _ragged_dot.multiply)
    rules.lower_as_function_if(
        _has_batch_of_pivots, lax.linalg.lu_pivots_to_permutation_p, _permutation
    )
    rules.lower_eigh_by_jacobi_if(_asks_for_jacobi)
    for primitive, function in {
        lax.asin_p: _asin,
        lax.cosh_p: _cosh,
        lax.logistic_p: _logistic,
        lax.sinh_p: _sinh,
    }.items():
        rules.lower_as_function_if(_is_real, primitive, partial(_widened, function))
    rules.lower_as_function_if(_is_complex, lax.cosh_p, _complex_cosh)
    rules.lower_as_function_if(_is_complex, lax.sinh_p, _complex_sinh)
