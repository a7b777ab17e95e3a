// The choices that make a CPU matmul: its tiles and blocks, and what is packed.
#pragma once

#include <vector>

#include "compiler/codegen/cpu/matmul_tiling.h"
#include "compiler/codegen/cpu/word_dot.h"
#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::cpu {

struct MatmulConfig {
  int row_operand = 0;         // supplies the scalars, and the other operand the vectors
  std::optional<WordDot> dot;  // with it both operands are packed, and K is counted in words
  MatmulProblem problem;
  RegisterTile tile;
  KBlocks k_blocks;
  Block block;
  bool packs_rows = false;
  bool packs_columns = false;
  bool prefetches_columns = false;  // what is packed next
  bool prefetches = false;          // what a tile's epilogue will touch
};

std::vector<MatmulConfig> matmul_candidates(const FusionContext& context);
// It comes first. The others keep its blocks of K, and so the order of its sums.
std::vector<MatmulConfig> variants_of(const MatmulConfig& config,
                                      const std::vector<MatmulConfig>& candidates,
                                      const Target& target);

}  // namespace jaxe::codegen::cpu
