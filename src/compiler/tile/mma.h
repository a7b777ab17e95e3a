// Matmuls of tiles, by any instruction of base/mma.h.
#pragma once

#include "compiler/tile/tile.h"

namespace jaxe::tile {

// Makes the builder's work-groups as large as the tiling, with the instruction's sub-groups. It
// comes before any tile is made.
void prepare_work_group(Builder& builder, const Mma& mma, const MmaTiling& tiling);

// sums + a b, for tiles of the instruction's types in mma_a, mma_b and mma_acc of one tiling.
Tile dot(const Mma& mma, const Tile& a, const Tile& b, Tile sums);

}  // namespace jaxe::tile
