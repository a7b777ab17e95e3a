"""`lax.ragged_dot` and its gradients as one batch of small matmuls.

JAX's own rule multiplies every row by every group. Here each group's rows are cut into tiles, and a
tile meets the weights of its group alone.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_SMALLEST_TILE, _LARGEST_TILE = 8, 256
# With fewer groups the short last tiles waste about as much as JAX's rule does.
_FEWEST_GROUPS = 3


class _Tiles(NamedTuple):
    groups: Array  # of each tile
    rows: Array  # of each place in each tile
    is_filled: Array  # each such place
    places: Array  # of each row, or past the end for one in no group


def _tiles(group_sizes: Array, count: int) -> _Tiles:
    (groups,) = group_sizes.shape
    half_a_group = max(count // groups // 2, 1)
    size = min(max(1 << half_a_group.bit_length() - 1, _SMALLEST_TILE), _LARGEST_TILE)
    most = min((count + groups * (size - 1)) // size, count)
    ends = jnp.minimum(jnp.cumsum(jnp.clip(group_sizes.astype(jnp.int32), 0, count)), count)
    starts = jnp.concatenate([jnp.zeros(1, jnp.int32), ends[:-1]])
    tile_counts = (ends - starts + size - 1) // size
    tile_ends = jnp.cumsum(tile_counts)
    # How far a group's rows move when each group starts a new tile.
    shifts = (tile_ends - tile_counts) * size - starts

    def group_of(positions: Array, group_ends: Array) -> Array:
        return (positions[:, None] >= group_ends[:-1]).sum(1, dtype=jnp.int32)

    owners = group_of(lax.iota(jnp.int32, most), tile_ends)
    rows = lax.iota(jnp.int32, most * size).reshape(most, size) - shifts[owners][:, None]
    numbers = lax.iota(jnp.int32, count)
    places = jnp.where(numbers < ends[-1], numbers + shifts[group_of(numbers, ends)], most * size)
    return _Tiles(owners, rows, rows < ends[owners][:, None], places)


def applies(*operands: Any, ragged_dot_dimension_numbers: Any, **params: Any) -> bool:
    lhs, rhs, group_sizes = operands
    (lhs_contracting, _), (batch, _) = ragged_dot_dimension_numbers.dot_dimension_numbers
    has_group_dim = bool(ragged_dot_dimension_numbers.rhs_group_dimensions)
    return (
        (lhs.ndim, rhs.ndim, group_sizes.ndim, len(lhs_contracting)) == (2, 2 + has_group_dim, 1, 1)
        and not batch
        and params.get("group_offset") is None
        and all(isinstance(size, int) and size > 0 for x in operands for size in x.shape)
        and not any(axis for x in operands for axis in x.sharding.spec)
        and group_sizes.shape[0] >= _FEWEST_GROUPS
    )


def multiply(
    lhs: Array,
    rhs: Array,
    group_sizes: Array,
    *,
    ragged_dot_dimension_numbers: Any,
    precision: Any,
    preferred_element_type: Any,
    **_: Any,
) -> Array:
    numbers = ragged_dot_dimension_numbers
    (rhs_contracting,) = numbers.dot_dimension_numbers[0][1]
    lhs = jnp.moveaxis(lhs, numbers.lhs_ragged_dimensions[0], 0)
    tiles = _tiles(group_sizes, len(lhs))

    def product(a: Array, b: Array, a_dim: int, dtype: Any) -> Array:
        return lax.dot_general(a, b, (((a_dim,), (1,)), ((0,), (0,))), precision, dtype)

    def in_tiles(x: Array) -> Array:
        return x.at[tiles.rows].get(mode="clip")

    if numbers.rhs_group_dimensions:
        weights = jnp.moveaxis(rhs, (numbers.rhs_group_dimensions[0], rhs_contracting), (0, 1))
        own = weights.at[tiles.groups].get(mode="clip")
        products = product(in_tiles(lhs), own, 2, preferred_element_type)
        flat = products.reshape(-1, products.shape[-1])
        return flat.at[tiles.places].get(mode="fill", fill_value=0)

    left, right = (
        jnp.where(tiles.is_filled[..., None], in_tiles(x), jnp.zeros((), x.dtype))
        for x in (lhs, jnp.moveaxis(rhs, rhs_contracting, 0))
    )
    dtype = jax.eval_shape(lambda a, b: product(a, b, 1, preferred_element_type), left, right).dtype
    is_narrow = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize < 4
    products = product(left, right, 1, jnp.float32 if is_narrow else dtype)
    sums = jax.ops.segment_sum(products, tiles.groups, len(group_sizes), indices_are_sorted=True)
    return sums.astype(dtype)
