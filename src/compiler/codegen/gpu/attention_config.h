// How a GPU cuts up an attention. Each work-item owns one position, and holds all of its sums.
#pragma once

#include <optional>

#include "base/mma.h"
#include "compiler/codegen/elemental/attention_context.h"
#include "compiler/tile/block_2d.h"
#include "compiler/tile/staged.h"

namespace jaxe::codegen::gpu {

struct AttentionConfig {
  Mma mma;
  int64_t sub_groups = 1;
  int64_t step = 1;   // streamed positions, between two barriers or prefetches
  int64_t part = 1;   // those of a step whose scores are in registers at once
  int64_t slice = 1;  // the features of a streamed matrix that are in registers at once
  // Work-groups that own the same positions, and each sum a share of the features.
  int64_t shares = 1;
  bool holds_owned = true;    // in registers, and not in local memory
  bool reads_blocks = false;  // and does not stage the streamed matrices
  Features features;          // that it uses, or may

  int64_t group_size() const { return sub_groups * mma.n; }
  tile::MmaTiling tiling(int64_t rows) const { return {{1, sub_groups}, {rows, mma.n}}; }
  int64_t padded(const fusion::Attention::Matrices& matrices) const {
    return round_up(matrices.features, slice);
  }
  int64_t share_of(const fusion::Attention::Matrices& values) const {
    return round_up(ceil_div(values.features, shares), slice);
  }
  tile::Layout columns(int64_t k) const { return mma_b(mma, tiling(mma.m), k); }
  // In local memory: a step of a streamed matrix, and a slice of an owned one.
  tile::StagedLayout staged_step(const Dims& dims) const {
    return {mma_a(mma, tiling(dims[0]), dims[1]), 1, byte_width(mma.a)};
  }
  tile::StagedLayout staged_slice() const { return {columns(slice), 1, byte_width(mma.b)}; }
};

// One of the matrices, if it lies evenly in memory with its last dimension innermost.
std::optional<tile::Surface> surface_of(const AttentionContext& context,
                                        const fusion::Attention::Matrices& matrices,
                                        const Index& batch);

// The best by an estimate, and then those with the same order of sums. None if the target has too
// little local memory.
std::vector<AttentionConfig> variants(const AttentionContext& context);

}  // namespace jaxe::codegen::gpu
