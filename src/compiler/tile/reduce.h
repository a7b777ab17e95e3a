// Reductions over the work-items of a work-group, and along a dimension of a tile.
#pragma once

#include "compiler/tile/tile.h"

namespace jaxe::tile {

// Associative and commutative, and applied to each lane.
using Combiner = std::function<Numbers(const Numbers&, const Numbers&)>;

// Combines the scalars of `count` work-items that are `spacing` apart, both powers of two, and
// gives each of them the result. It shuffles within sub-groups of `sub_group_size`, unless that is
// 0, and goes through local memory beyond.
Numbers all_reduce(Numbers numbers, int64_t spacing, int64_t count, int sub_group_size,
                   const Combiner& combine);

// The result is in slice(tile.layout, dim). Elements beyond the tile's dims count as `identity`.
Tile reduce(const Tile& tile, int dim, const Number& identity, const Combiner& combine);

}  // namespace jaxe::tile
