// Dots and convolutions as blocked, register-tiled matmuls:
//
//   for each block of the result, shared among the tasks
//     for each block of K:           pack the rows' elements, if they need it
//       for each tile of columns:            pack the columns' elements, if they need it
//         for each tile of rows:             multiply in registers; after the last block, the
//         epilogue
//
// Ops fused before the matmul run while packing, and ops fused after it while the tile is hot.
#include <algorithm>
#include <array>
#include <optional>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/matmul_tiling.h"
#include "compiler/codegen/cpu/packing.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/elemental/matmul_view.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

using kernel::below;
using kernel::Variable;

// Scalars further apart than this along K waste their cache lines, and are packed.
constexpr int64_t kWidestUnpackedStepBytes = 256;
constexpr int64_t kKBlockBytes = 1536;
// From this size of every side on, streaming large blocks from the last cache costs less than
// packing the columns again for each small one.
constexpr int64_t kMinLargeSide = 512;
constexpr int64_t kLargeKBlockBytes = 2048;
constexpr int64_t kLargeBlockBytes = 2 << 20;
// A large matrix that is read only once is taken a few whole rows at a time, for the prefetcher.
constexpr int64_t kStreamedKBlock = 8;
constexpr int64_t kStreamedColumns = 4096;

class MatmulEmitter {
 public:
  // `row_operand` supplies the scalars, and the other operand the vectors.
  MatmulEmitter(const FusionContext& context, int row_operand)
      : context_(context),
        builder_(context.builder),
        view_(context),
        scalar_(view_.scalar()),
        rows_(row_operand),
        columns_(1 - row_operand) {
    plan();
  }

  void emit() {
    const Dims blocks{problem_.batches, ceil_div(row_tiles_, block_.row_tiles),
                      ceil_div(column_tiles_, block_.column_tiles)};
    context_.parallel_for(product(blocks), [&](const Index& number) {
      const Indices block = delinearize(number, blocks);
      view_.set_batch(block[0]);
      emit_block(block[1] * block_.row_tiles, block[2] * block_.column_tiles);
    });
  }

 private:
  // The longest run of innermost dimensions over which all the operands are evenly spaced.
  int64_t even_run(const std::vector<int>& operands, bool along_k, const Dims& dims) const {
    int64_t run = 1;
    for (auto size = dims.rbegin(); size != dims.rend(); ++size) {
      const auto is_even = [&](int operand) {
        return view_.spacing(operand, along_k, run * *size).has_value();
      };
      if (run > 1 && !std::all_of(operands.begin(), operands.end(), is_even)) break;
      run *= *size;
    }
    return run;
  }

  bool is_converted(int operand) const {
    return context_.hero().operand(operand)->shape.dtype != scalar_;
  }

  void plan() {
    const Target& target = context_.target;
    const Dims& reduced_elements = view_.reduced_dims();
    problem_ = {.batches = view_.batches(),
                .rows = view_.extent(rows_),
                .columns = view_.extent(columns_),
                .k_size = product(reduced_elements),
                .element_bytes = byte_width(scalar_),
                .cores = context_.shares_tasks ? target.compute_units : 1};
    const std::optional<int64_t> row_step =
        view_.spacing(rows_, true, even_run({rows_}, true, reduced_elements));
    packs_rows_ = !row_step || is_converted(rows_) ||
                  std::abs(*row_step) * problem_.element_bytes > kWidestUnpackedStepBytes;
    problem_.row_group =
        packs_rows_ ? problem_.rows : even_run({rows_}, false, view_.own_dims(rows_));
    tile_ = choose_register_tile(problem_, target);
    row_tiles_ = ceil_div(problem_.rows, tile_.rows);
    column_tiles_ = ceil_div(problem_.columns, tile_.columns());

    const bool is_contiguous = view_.spacing(columns_, false, problem_.columns) == 1;
    const bool is_packed_already =
        !is_converted(columns_) && problem_.columns == tile_.columns() &&
        view_.spacing(columns_, true, problem_.k_size) == problem_.columns;
    packs_columns_ = !is_contiguous || (row_tiles_ > 2 && !is_packed_already);
    const bool is_large =
        problem_.columns * problem_.k_size * problem_.element_bytes > target.l2_cache_bytes / 8;
    const bool streams =
        !packs_columns_ && (!packs_rows_ || row_tiles_ == 1) && column_tiles_ > 2 && is_large;

    // Tiles go down the columns, where the processor does not foresee what their epilogue touches.
    prefetches_ = column_tiles_ > 2 && row_tiles_ > 2 &&
                  context_.hero().shape.byte_size() > target.l2_cache_bytes / 4;

    const bool takes_large_blocks =
        std::min({problem_.rows, problem_.columns, problem_.k_size}) >= kMinLargeSide;
    const int64_t k_bytes = takes_large_blocks ? kLargeKBlockBytes : kKBlockBytes;
    // Two blocks for each core let the others make up for a slow one.
    if (takes_large_blocks && problem_.cores > 1) problem_.cores *= 2;

    std::vector<int> unpacked;
    if (!packs_rows_) unpacked.push_back(rows_);
    if (!packs_columns_) unpacked.push_back(columns_);
    k_blocks_ = choose_k_blocks(problem_.k_size, even_run(unpacked, true, reduced_elements),
                                streams ? kStreamedKBlock : k_bytes / problem_.element_bytes);

    // The rows' elements and the partial sums each get a share of a cache.
    const int64_t budget = (takes_large_blocks ? kLargeBlockBytes : target.l2_cache_bytes / 2) /
                           problem_.element_bytes;
    const int64_t max_rows =
        std::min(problem_.rows, std::max<int64_t>(budget / k_blocks_.length(), tile_.rows));
    const int64_t max_columns = streams               ? kStreamedColumns
                                : k_blocks_.count > 1 ? budget / max_rows
                                                      : problem_.columns;
    block_ = choose_block(problem_, tile_,
                          {ceil_div(max_rows, tile_.rows),
                           std::max<int64_t>(ceil_div(max_columns, tile_.columns()), 1)});
  }

  void pack_cheapest(const PackedTile& tile, const TileSource& source) const {
    context_.emit_cheapest(
        2, [&](size_t option) { (option == 0 ? pack : pack_transposed)(builder_, tile, source); });
  }

  void pack_rows(const Index& first_row, const Index& first_step) {
    packed_rows_ =
        PackedTile::allocate(builder_, scalar_, block_.row_tiles * tile_.rows, k_blocks_.length(),
                             lanes_for(k_blocks_.length(), context_.target));
    pack_cheapest(packed_rows_, [&](const Index& row, const Index& step) {
      return view_.wide_element(rows_, first_row + row, first_step + step);
    });
  }

  void pack_columns(const Index& first_column, const Index& first_step) {
    packed_columns_ =
        PackedTile::allocate(builder_, scalar_, k_blocks_.length(), tile_.columns(), tile_.lanes);
    pack_cheapest(packed_columns_, [&](const Index& step, const Index& column) {
      return view_.wide_element(columns_, first_column + column, first_step + step);
    });
  }

  // The start of a block of K: a run, and a step within it.
  std::pair<Index, Index> k_start(const Index& block) const {
    const int64_t pieces = ceil_div(k_blocks_.run, k_blocks_.piece);
    return {block / pieces * k_blocks_.runs_in_block, block % pieces * k_blocks_.piece};
  }

  void emit_block(const Index& first_row_tile, const Index& first_column_tile) {
    const bool keeps_sums = k_blocks_.count > 1;
    const int64_t tile_size = tile_.rows * tile_.columns();
    const kernel::Buffer sums = builder_.allocate(
        scalar_, tile_size * (keeps_sums ? block_.row_tiles * block_.column_tiles : 1));
    builder_.loop(k_blocks_.count, [&](const Index& k_block) {
      const std::pair<Index, Index> start = k_start(k_block);
      const Index first_step = start.first * k_blocks_.run + start.second;
      if (packs_rows_) pack_rows(first_row_tile * tile_.rows, first_step);
      bounded_loop(
          builder_, first_column_tile, block_.column_tiles, column_tiles_,
          [&](const Index& column_tile) {
            const Index first_vector = (first_column_tile + column_tile) * tile_.vectors;
            if (packs_columns_) pack_columns(first_vector * tile_.lanes, first_step);
            bounded_loop(
                builder_, first_row_tile, block_.row_tiles, row_tiles_, [&](const Index& row_tile) {
                  Tile tile{
                      sums,
                      keeps_sums ? (column_tile * block_.row_tiles + row_tile) * tile_size : 0,
                      row_tile * tile_.rows,
                      (first_row_tile + row_tile) * tile_.rows,
                      0,
                      first_vector};
                  tile.first_row = tile.first_new_row;
                  // Rows that are read in place must exist, so a short last tile overlaps the one
                  // before.
                  if (!packs_rows_)
                    tile.first_row = min(builder_, tile.first_row, problem_.rows - tile_.rows);
                  const auto after_last_block = [&](const Builder::Body& body) {
                    builder_.when(
                        within(builder_, k_block, {k_blocks_.count - 1, k_blocks_.count - 1}).holds,
                        1.0 / static_cast<double>(k_blocks_.count), body);
                  };
                  if (prefetches_)
                    after_last_block([&] { builder_.prefetch_for([&] { emit_epilogue(tile); }); });
                  multiply(tile, k_block);
                  after_last_block([&] { emit_epilogue(tile); });
                });
          });
    });
  }

  struct Tile {
    kernel::Buffer sums;
    Index sums_offset;
    Index row_in_block;
    Index first_new_row;
    Index first_row;
    Index first_vector;
  };

  Index sum_position(const Tile& tile, const Index& row, const Index& vector) const {
    return tile.sums_offset + (row * tile_.vectors + vector) * tile_.lanes +
           builder_.lane(tile_.lanes);
  }

  void multiply(const Tile& tile, const Index& k_block) const {
    const int count = tile_.rows * tile_.vectors;
    const auto position = [&](int i) {
      return sum_position(tile, i / tile_.vectors, i % tile_.vectors);
    };
    std::vector<Variable> sums;
    for (int i = 0; i < count; ++i)
      sums.emplace_back(builder_.constant_from_bits(scalar_, 0), tile_.lanes);
    builder_.when(~within(builder_, k_block, {0, 0}).holds, 1, [&] {
      for (int i = 0; i < count; ++i) sums[i].set(load(builder_, tile.sums, position(i)));
    });

    const std::pair<Index, Index> start = k_start(k_block);
    const int64_t runs = problem_.k_size / k_blocks_.run;
    bounded_loop(builder_, start.first, k_blocks_.runs_in_block, runs, [&](const Index& run) {
      const Index whole_run = narrow(builder_, start.first + run, below(runs));
      bounded_loop(builder_, start.second, k_blocks_.piece, k_blocks_.run, [&](const Index& step) {
        const Index k =
            whole_run * k_blocks_.run + narrow(builder_, start.second + step, below(k_blocks_.run));
        const Index packed_step = run * k_blocks_.piece + step;
        std::vector<Value> vectors;
        for (int vector = 0; vector < tile_.vectors; ++vector) {
          const Index column = vector * tile_.lanes + builder_.lane(tile_.lanes);
          vectors.push_back(
              packs_columns_
                  ? packed_columns_.load(builder_, packed_step, column)
                  : view_.wide_element(columns_, tile.first_vector * tile_.lanes + column, k));
        }
        for (int i = 0; i < count; i += tile_.vectors) {
          const int row = i / tile_.vectors;
          const Value scalar =
              packs_rows_ ? packed_rows_.load(builder_, tile.row_in_block + row, packed_step)
                          : view_.wide_element(rows_, tile.first_row + row, k);
          for (int vector = 0; vector < tile_.vectors; ++vector) {
            sums[i + vector].set(multiply_add(scalar, vectors[vector], sums[i + vector].get()));
          }
        }
      });
    });
    for (int i = 0; i < count; ++i) store(tile.sums, position(i), sums[i].get());
  }

  void emit_epilogue(const Tile& tile) const {
    const int64_t all_vectors = ceil_div(problem_.columns, tile_.lanes);
    bounded_loop(
        builder_, tile.first_new_row, tile_.rows, problem_.rows, [&](const Index& new_row) {
          const Index row = narrow(builder_, tile.first_new_row + new_row, below(problem_.rows));
          const Index row_in_tile =
              narrow(builder_, tile.first_new_row + new_row - tile.first_row, below(tile_.rows));
          bounded_loop(
              builder_, tile.first_vector, tile_.vectors, all_vectors, [&](const Index& vector) {
                const VectorPosition column = vector_position(
                    builder_, narrow(builder_, tile.first_vector + vector, below(all_vectors)),
                    tile_.lanes, problem_.columns);
                std::array<Index, 2> positions;
                positions[rows_] = row;
                positions[columns_] = column.position;
                view_.emit_epilogue(
                    positions, load(builder_, tile.sums, sum_position(tile, row_in_tile, vector)),
                    column.tail);
              });
        });
  }

  const FusionContext& context_;
  Builder& builder_;
  MatmulView view_;
  DType scalar_;
  int rows_;  // operand numbers
  int columns_;

  MatmulProblem problem_;
  RegisterTile tile_;
  KBlocks k_blocks_;
  Block block_;
  int64_t row_tiles_ = 1;
  int64_t column_tiles_ = 1;
  bool packs_rows_ = false;
  bool packs_columns_ = false;
  bool prefetches_ = false;

  // Of the block being emitted.
  PackedTile packed_rows_;
  PackedTile packed_columns_;
};

}  // namespace

void emit_matmul(const FusionContext& context) {
  context.emit_cheapest(
      2, [&](size_t row_operand) { MatmulEmitter(context, static_cast<int>(row_operand)).emit(); });
}

}  // namespace jaxe::codegen::cpu
