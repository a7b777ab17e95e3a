// How the CPU schedule cuts up a batch of matmuls. Rows are the side whose elements are
// broadcast from scalars, and columns the side whose elements are vectors.
#pragma once

#include <cstdint>
#include <vector>

#include "base/target.h"

namespace jaxe::codegen::cpu {

struct MatmulProblem {
  int64_t batches = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t k_size = 1;
  int64_t element_bytes = 4;
  // Rows are evenly spaced in memory within groups of this many.
  int64_t row_group = 1;
  int cores = 1;
};

// What one pass over K keeps in registers.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;

  int64_t columns() const { return int64_t{vectors} * lanes; }
};

// Those that fit, the best first.
std::vector<RegisterTile> register_tiles(const MatmulProblem& problem, const Target& target);

// K is a count of runs, within which the elements that are not packed are evenly spaced.
// A block of it is either some whole runs or a piece of one.
struct KBlocks {
  int64_t run = 1;
  int64_t runs_in_block = 1;
  int64_t piece = 1;
  int64_t count = 1;

  int64_t length() const { return runs_in_block * piece; }
  bool operator==(const KBlocks&) const = default;
};

KBlocks choose_k_blocks(int64_t k_size, int64_t run, int64_t longest);

// One task's work at a time, in register tiles.
struct Block {
  int64_t row_tiles = 1;
  int64_t column_tiles = 1;
};

// At most `largest`, and such that the cores finish together.
Block choose_block(const MatmulProblem& problem, const RegisterTile& tile, const Block& largest);

}  // namespace jaxe::codegen::cpu
