// What the CPU's two attention kernels share.
#pragma once

#include "compiler/codegen/cpu/matmul_tiling.h"
#include "compiler/codegen/elemental/attention_context.h"

namespace jaxe::codegen::cpu {

inline std::vector<RegisterTile> tiles_for(int64_t rows, int64_t columns, const Target& target) {
  return register_tiles({.rows = rows, .columns = columns, .row_group = rows}, target);
}
inline RegisterTile tile_for(int64_t rows, int64_t columns, const Target& target) {
  return tiles_for(rows, columns, target).front();
}

// A float32 matmul of one register tile. Returns the sums, by rows.
std::vector<Value> multiply(Builder& builder, const RegisterTile& tile, const Index& length,
                            const std::function<Value(const Index& k, int row)>& scalars,
                            const std::function<Value(const Index& k, int vector)>& vectors);

// Into how many tasks each batch is cut, so that all cores finish together.
int64_t parts_of_batch(const AttentionContext& context, int64_t most);

}  // namespace jaxe::codegen::cpu
