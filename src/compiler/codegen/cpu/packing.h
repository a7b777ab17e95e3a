// Copies a tile of values into a private buffer, in the layout that a matmul reads best.
#pragma once

#include <functional>

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::cpu {

// Whole vectors cover it in both directions, so the source is also asked for elements past its
// ends.
struct PackedTile {
  kernel::Buffer buffer;
  int64_t lines = 0;
  int64_t length = 0;
  int64_t pitch = 0;
  int lanes = 1;

  static PackedTile allocate(Builder& builder, DType scalar, int64_t lines, int64_t length,
                             int lanes);
  Value load(Builder& builder, const Index& line, const Index& position) const;
};

using TileSource = std::function<Value(const Index& line, const Index& position)>;

// Reads the source in vectors that lie along the lines.
void pack(Builder& builder, const PackedTile& tile, const TileSource& source);
// Reads it in vectors that lie across the lines, and transposes them in registers.
void pack_transposed(Builder& builder, const PackedTile& tile, const TileSource& source);

}  // namespace jaxe::codegen::cpu
