#include "compiler/codegen/cpu/matmul_tiling.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

#include "base/shape.h"

namespace jaxe::codegen::cpu {
namespace {

constexpr int kMaxVectors = 4;
constexpr int kMaxRows = 16;
// Rows that are not evenly spaced need an address register each.
constexpr int kMaxUnevenRows = 8;

// A core does two multiply-adds and two loads a cycle, and a multiply-add takes four cycles.
double cycles_per_step(int rows, int vectors) {
  constexpr double kLoadInterference = 0.1;
  return std::max({rows * vectors, rows + vectors, 8}) / 2.0 +
         kLoadInterference * (rows + 3 * vectors);
}

}  // namespace

std::vector<RegisterTile> register_tiles(const MatmulProblem& problem, const Target& target) {
  const int64_t widest = std::min<int64_t>(target.vector_bytes / problem.element_bytes, 16);
  const int lanes =
      static_cast<int>(std::min<uint64_t>(widest, std::bit_ceil<uint64_t>(problem.columns)));
  std::multimap<double, RegisterTile> by_cycles;
  for (int vectors = 1; vectors <= kMaxVectors; ++vectors) {
    for (int rows = 1; rows <= std::min<int64_t>(kMaxRows, problem.rows); ++rows) {
      const bool is_even = problem.row_group == problem.rows || problem.row_group % rows == 0;
      // With fewer spare registers the OpenCL compiler spills.
      if (4 * rows * vectors > 3 * target.vector_registers ||
          (rows + 1) * vectors >= target.vector_registers || (!is_even && rows > kMaxUnevenRows))
        continue;
      const int64_t tiles =
          ceil_div(problem.rows, rows) * ceil_div(problem.columns, int64_t{vectors} * lanes);
      const double cycles =
          static_cast<double>(tiles) * cycles_per_step(rows, vectors) * (is_even ? 1 : 1.1);
      by_cycles.emplace(cycles, RegisterTile{rows, vectors, lanes});
    }
  }
  std::vector<RegisterTile> tiles;
  for (const auto& [cycles, tile] : by_cycles) tiles.push_back(tile);
  return tiles;
}

KBlocks choose_k_blocks(int64_t k_size, int64_t run, int64_t longest) {
  const int64_t runs = k_size / run;
  if (run <= longest) {
    const int64_t runs_in_block = ceil_div(runs, ceil_div(runs, longest / run));
    return {run, runs_in_block, run, ceil_div(runs, runs_in_block)};
  }
  const int64_t piece =
      round_up(ceil_div(run, ceil_div(run, longest)), std::min<int64_t>(longest, 16));
  return {run, 1, piece, runs * ceil_div(run, piece)};
}

Block choose_block(const MatmulProblem& problem, const RegisterTile& tile, const Block& largest) {
  const int64_t row_tiles = ceil_div(problem.rows, tile.rows);
  const int64_t column_tiles = ceil_div(problem.columns, tile.columns());
  Block best;
  double least = std::numeric_limits<double>::infinity();
  for (int more_rows = 0; more_rows < problem.cores; ++more_rows) {
    for (int more_columns = 0; more_columns < problem.cores; ++more_columns) {
      const Block block{
          ceil_div(row_tiles, ceil_div(row_tiles, largest.row_tiles) + more_rows),
          ceil_div(column_tiles, ceil_div(column_tiles, largest.column_tiles) + more_columns)};
      const int64_t blocks = problem.batches * ceil_div(row_tiles, block.row_tiles) *
                             ceil_div(column_tiles, block.column_tiles);
      // For each step of K, a block also has to bring in its rows and its columns.
      constexpr double kCyclesToFetchVector = 6;
      const double fetched =
          static_cast<double>(block.row_tiles * tile.rows + block.column_tiles * tile.columns()) /
          tile.lanes;
      const double each = static_cast<double>(block.row_tiles * block.column_tiles) *
                              cycles_per_step(tile.rows, tile.vectors) +
                          kCyclesToFetchVector * fetched;
      const double cycles = static_cast<double>(ceil_div(blocks, problem.cores)) * each;
      if (cycles < least) {
        least = cycles;
        best = block;
      }
    }
  }
  return best;
}

}  // namespace jaxe::codegen::cpu
