// How a GPU cuts up a batch of matmuls. Arrays of two are for A and B, or for rows and columns.
#pragma once

#include <array>
#include <vector>

#include "base/mma.h"
#include "compiler/tile/layout.h"

namespace jaxe::codegen::gpu {

// K is dimension 1 of A's tiles, and 0 of B's. The other is the operand's own, and has its number.
constexpr int k_dim(int operand) { return 1 - operand; }

struct MatmulProblem {
  struct Operand {
    DType dtype = DType::kF32;
    int inner = 1;               // the dimension along which it lies in memory
    int width = 1;               // the elements of the widest vector that is contiguous there
    bool is_aligned = false;     // such vectors start at whole words
    bool is_stored = false;      // and not computed or padded
    bool allows_blocks = false;  // by the rules of 2D block reads
  };

  int64_t batches = 1;
  std::array<int64_t, 2> extents{1, 1};
  int64_t k = 1;
  std::array<Operand, 2> operands;
  DType accumulator = DType::kF32;
  bool allows_tf32 = false;
};

// The order of summation depends on `mma`, `k_step` and `k_splits` alone.
struct MatmulConfig {
  Mma mma;
  tile::MmaTiling tiling;
  int64_t k_step = 1;   // of the main loop
  int64_t k_slice = 1;  // the part of a step that is in registers at once
  // Work-groups that share one tile's K. A second launch adds their sums, in a fixed order.
  int64_t k_splits = 1;
  // Whether an operand goes straight to the registers in 2D blocks, or through local memory.
  std::array<bool, 2> reads_blocks{};
  int prefetch_steps = 0;  // how far ahead 2D blocks are asked for
  // Neighbouring work-groups go down this many rows of tiles, so that those that run together
  // share both operands in the cache.
  int64_t band = 1;
  Features features;  // that it uses, or may

  DType dtype(int operand) const { return operand == 0 ? mma.a : mma.b; }
  int64_t group_size() const { return tiling.sub_group_count() * mma.n; }
  Dims step_dims(int operand) const;
  // The operand as the instruction takes it.
  tile::Layout mma_layout(int operand, int64_t k) const;
  // One step of it on the way from global to local memory.
  tile::Layout fetch_layout(const MatmulProblem& problem, int operand) const;
  // Each work-group has one step more than these, which is the only one that can pass the end of K.
  int64_t whole_steps(const MatmulProblem& problem) const {
    return (ceil_div(problem.k, k_step) - 1) / k_splits;
  }
};

// Those that fit the target, the best first by an estimate of their time.
std::vector<MatmulConfig> candidates(const MatmulProblem& problem, const Target& target);

}  // namespace jaxe::codegen::gpu
