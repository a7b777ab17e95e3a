// Dots and convolutions as blocked, register-tiled matmuls:
//
//   for each block of the result, shared among the tasks
//     for each block of K:          pack the rows' elements, if they need it
//       for each tile of columns:   pack the columns' elements, if they need it
//         for each tile of rows:    multiply in registers; after the last block, the epilogue
//
// Ops fused before the matmul run while packing, and ops fused after it while the tile is hot.
#include <array>
#include <utility>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/matmul_config.h"
#include "compiler/codegen/cpu/packing.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/elemental/matmul_view.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/printer.h"

namespace jaxe::codegen::cpu {
namespace {

using kernel::below;
using kernel::Variable;

constexpr int64_t kStepsThatHideCall = 32;
constexpr int64_t kStepsBetweenPrefetches = 16;

// Rounding to a narrow float takes several, and so do the library's functions.
bool has_many_constants(const hlo::Computation& fused) {
  int count = 0;
  for (const hlo::Instruction* each : fused.post_order()) {
    const DType dtype = each->shape.dtype;
    count += each->opcode == hlo::Opcode::kConstant;
    const bool rounds = is_float(dtype) && bit_width(dtype) < 32 &&
                        (is_elementwise(each->opcode) || fusion::is_reduction(*each));
    if (rounds || has_flag(each->opcode, hlo::kExpensive)) return true;
  }
  return count > 1;
}

class MatmulEmitter {
 public:
  MatmulEmitter(const FusionContext& context, const MatmulConfig& config)
      : context_(context),
        builder_(context.builder),
        view_(context),
        dot_(config.dot),
        scalar_(dot_ ? dot_->mma().accumulator : view_.scalar()),
        packed_type_(dot_ ? DType::kU32 : scalar_),
        config_(config),
        tile_(config.tile),
        k_blocks_(config.k_blocks),
        block_(config.block),
        row_operand_(config.row_operand),
        column_operand_(1 - config.row_operand),
        rows_(view_.extent(row_operand_)),
        columns_(view_.extent(column_operand_)),
        row_tiles_(ceil_div(rows_, tile_.rows)),
        column_tiles_(ceil_div(columns_, tile_.columns())) {}

  void emit() {
    if (!dot_) builder_.use(plain_multiply_add(scalar_));
    const Dims blocks{view_.batches(), ceil_div(row_tiles_, block_.row_tiles),
                      ceil_div(column_tiles_, block_.column_tiles)};
    context_.parallel_for(product(blocks), [&](const Index& number) {
      const Indices block = delinearize(number, blocks);
      view_.set_batch(block[0]);
      emit_block(block[1] * block_.row_tiles, block[2] * block_.column_tiles);
    });
  }

 private:
  // Returns whether it transposes.
  bool pack_cheapest(const PackedTile& tile, const TileSource& source) const {
    const auto emit = [&](size_t option) {
      (option == 0 ? pack : pack_transposed)(builder_, tile, source);
    };
    const size_t best = context_.cheapest(2, emit);
    emit(best);
    return best == 1;
  }

  Value packed_element(int operand, const Index& position, const Index& step) const {
    return dot_ ? dot_->word(view_, operand, position, step)
                : view_.wide_element(operand, position, step);
  }

  void pack_rows(const Index& first_row, const Index& first_step) {
    packed_rows_ =
        PackedTile::allocate(builder_, packed_type_, block_.row_tiles * tile_.rows,
                             k_blocks_.length(), lanes_for(k_blocks_.length(), context_.target));
    pack_cheapest(packed_rows_, [&](const Index& row, const Index& step) {
      return packed_element(row_operand_, first_row + row, first_step + step);
    });
  }

  void pack_columns(const Index& first_column, const Index& first_step) {
    packed_columns_ = PackedTile::allocate(builder_, packed_type_, k_blocks_.length(),
                                           tile_.columns(), tile_.lanes);
    columns_lie_along_k_ =
        pack_cheapest(packed_columns_, [&](const Index& step, const Index& column) {
          return packed_element(column_operand_, first_column + column, first_step + step);
        });
  }

  // The first column and step of what is packed after this tile of the block.
  std::pair<Index, Index> next_columns(const Index& first_column_tile, const Index& column_tile,
                                       const Index& k_block) const {
    const Index next = column_tile + 1;
    const std::pair<Index, Index> start = k_start(k_block + next / block_.column_tiles);
    return {(first_column_tile + next % block_.column_tiles) * tile_.columns(),
            start.first * k_blocks_.run + start.second};
  }

  // The steps of all tiles of rows take equal shares of those columns' vectors.
  void prefetch_columns(const std::pair<Index, Index>& next, const Index& steps_done) const {
    const Index first = steps_done * tile_.vectors / block_.row_tiles;
    const int64_t across = columns_lie_along_k_ ? tile_.columns() : tile_.vectors;
    const auto touch = [&](const Index& vector) {
      Index column = vector % across;
      Index step = vector / across;
      Index& along_lanes = columns_lie_along_k_ ? step : column;
      along_lanes = along_lanes * tile_.lanes + builder_.lane(tile_.lanes);
      packed_element(column_operand_, next.first + column, next.second + step);
    };
    builder_.loop(ceil_div(kStepsBetweenPrefetches * tile_.vectors, block_.row_tiles),
                  [&](const Index& i) { builder_.prefetch_for([&] { touch(first + i); }); });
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
      if (config_.packs_rows) pack_rows(first_row_tile * tile_.rows, first_step);
      bounded_loop(
          builder_, first_column_tile, block_.column_tiles, column_tiles_,
          [&](const Index& column_tile) {
            const Index first_vector = (first_column_tile + column_tile) * tile_.vectors;
            if (config_.packs_columns) pack_columns(first_vector * tile_.lanes, first_step);
            const std::vector<Value> initial = initial_sums(k_block);
            const std::pair<Index, Index> next =
                next_columns(first_column_tile, column_tile, k_block);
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
                  if (!config_.packs_rows)
                    tile.first_row = min(builder_, tile.first_row, rows_ - tile_.rows);
                  const auto after_last_block = [&](const Builder::Body& body) {
                    builder_.when(
                        within(builder_, k_block, {k_blocks_.count - 1, k_blocks_.count - 1}).holds,
                        1.0 / static_cast<double>(k_blocks_.count), body);
                  };
                  if (config_.prefetches)
                    after_last_block([&] { builder_.prefetch_for([&] { emit_epilogue(tile); }); });
                  const Builder::LoopBody prefetch = [&](const Index& step) {
                    prefetch_columns(next, row_tile * k_blocks_.length() + step);
                  };
                  multiply(tile, k_block, initial, config_.prefetches_columns ? prefetch : nullptr);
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

  // The body gets each step's number in all of K, and in the packed block. `now_and_then`, if there
  // is one, gets the second of those every few steps.
  void for_each_step(const Index& k_block,
                     const std::function<void(const Index&, const Index&)>& body,
                     const Builder::LoopBody& now_and_then = nullptr) const {
    const std::pair<Index, Index> start = k_start(k_block);
    const int64_t runs = dot_ ? 1 : view_.k_size() / k_blocks_.run;
    bounded_loop(builder_, start.first, k_blocks_.runs_in_block, runs, [&](const Index& run) {
      const Index whole_run = narrow(builder_, start.first + run, below(runs));
      const auto take_step = [&](const Index& step) {
        body(
            whole_run * k_blocks_.run + narrow(builder_, start.second + step, below(k_blocks_.run)),
            run * k_blocks_.piece + step);
      };
      if (!now_and_then)
        return bounded_loop(builder_, start.second, k_blocks_.piece, k_blocks_.run, take_step);
      const int64_t few = kStepsBetweenPrefetches;
      const Index count = min(builder_, k_blocks_.piece, Index(k_blocks_.run) - start.second);
      builder_.loop(0, (count + (few - 1)) / few, ceil_div(k_blocks_.piece, few),
                    [&](const Index& i) {
                      now_and_then(run * k_blocks_.piece + i * few);
                      builder_.loop(i * few, min(builder_, i * few + few, count), few, take_step);
                    });
    });
  }

  Index column_of(int vector) const { return vector * tile_.lanes + builder_.lane(tile_.lanes); }

  // For each vector of the packed columns.
  std::vector<Value> initial_sums(const Index& k_block) const {
    std::vector<Value> sums(tile_.vectors, builder_.constant_from_bits(scalar_, 0));
    if (!dot_ || dot_->flipped_bits() == 0) return sums;
    std::vector<Variable> excess;
    for (const Value zero : sums) excess.emplace_back(zero, tile_.lanes);
    const Value row = builder_.integer(DType::kU32, dot_->flipped_bits());
    for_each_step(k_block, [&](const Index&, const Index& step) {
      for (int i = 0; i < tile_.vectors; ++i) {
        excess[i].set(dot_->multiply_add(row, packed_columns_.load(builder_, step, column_of(i)),
                                         excess[i].get()));
      }
    });
    for (int i = 0; i < tile_.vectors; ++i) sums[i] = -excess[i].get();
    return sums;
  }

  void multiply(const Tile& tile, const Index& k_block, const std::vector<Value>& initial,
                const Builder::LoopBody& now_and_then) const {
    const int count = tile_.rows * tile_.vectors;
    const auto position = [&](int i) {
      return sum_position(tile, i / tile_.vectors, i % tile_.vectors);
    };
    // Or the OpenCL compiler would keep the epilogue's constants in registers, and spill the sums.
    if (k_blocks_.length() >= kStepsThatHideCall &&
        has_many_constants(*context_.analysis.computation))
      builder_.invoke(kernel::kFreeRegisters, {}, kernel::Scope::kWorkItem);
    std::vector<Variable> sums;
    for (int i = 0; i < count; ++i) sums.emplace_back(initial[i % tile_.vectors], tile_.lanes);

    const auto step = [&](const Index& k, const Index& packed_step) {
      std::vector<Value> vectors;
      for (int vector = 0; vector < tile_.vectors; ++vector) {
        const Index column = column_of(vector);
        vectors.push_back(
            config_.packs_columns
                ? packed_columns_.load(builder_, packed_step, column)
                : view_.wide_element(column_operand_, tile.first_vector * tile_.lanes + column, k));
      }
      for (int i = 0; i < count; i += tile_.vectors) {
        const int row = i / tile_.vectors;
        const Value scalar = config_.packs_rows
                                 ? packed_rows_.load(builder_, tile.row_in_block + row, packed_step)
                                 : view_.wide_element(row_operand_, tile.first_row + row, k);
        for (int vector = 0; vector < tile_.vectors; ++vector) {
          const Value sum = sums[i + vector].get();
          sums[i + vector].set(dot_ ? dot_->multiply_add(scalar, vectors[vector], sum)
                                    : multiply_add(scalar, vectors[vector], sum));
        }
      }
    };
    for_each_step(k_block, step, now_and_then);
    // Last, so that no product is rounded to the size of a long sum.
    builder_.when(~within(builder_, k_block, {0, 0}).holds, 1, [&] {
      for (int i = 0; i < count; ++i) {
        const Numbers both{{scalar_, sums[i].get()},
                           {scalar_, load(builder_, tile.sums, position(i))}};
        sums[i].set(elementwise(hlo::Opcode::kAdd, both).value);
      }
    });
    for (int i = 0; i < count; ++i) store(tile.sums, position(i), sums[i].get());
  }

  void emit_epilogue(const Tile& tile) const {
    const int64_t all_vectors = ceil_div(columns_, tile_.lanes);
    bounded_loop(builder_, tile.first_new_row, tile_.rows, rows_, [&](const Index& new_row) {
      const Index row = narrow(builder_, tile.first_new_row + new_row, below(rows_));
      const Index row_in_tile =
          narrow(builder_, tile.first_new_row + new_row - tile.first_row, below(tile_.rows));
      bounded_loop(
          builder_, tile.first_vector, tile_.vectors, all_vectors, [&](const Index& vector) {
            const VectorPosition column = vector_position(
                builder_, narrow(builder_, tile.first_vector + vector, below(all_vectors)),
                tile_.lanes, columns_);
            std::array<Index, 2> positions;
            positions[row_operand_] = row;
            positions[column_operand_] = column.position;
            const Value sums = load(builder_, tile.sums, sum_position(tile, row_in_tile, vector));
            view_.emit_epilogue(positions, convert(sums, view_.scalar()), column.tail);
          });
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  MatmulView view_;
  const std::optional<WordDot>& dot_;
  DType scalar_;
  DType packed_type_;
  const MatmulConfig& config_;
  const RegisterTile& tile_;
  const KBlocks& k_blocks_;
  const Block& block_;
  int row_operand_;
  int column_operand_;
  int64_t rows_;
  int64_t columns_;
  int64_t row_tiles_;
  int64_t column_tiles_;

  // Of the block being emitted.
  PackedTile packed_rows_;
  PackedTile packed_columns_;
  bool columns_lie_along_k_ = false;
};

}  // namespace

void emit_matmul(const FusionContext& context) {
  const std::vector<MatmulConfig> configs = matmul_candidates(context);
  const size_t best = context.cheapest(
      configs.size(), [&](size_t i) { MatmulEmitter(context, configs[i]).emit(); });
  const std::vector<MatmulConfig> variants = variants_of(configs[best], configs, context.target);
  MatmulEmitter(context, context.launch.choose(variants)).emit();
}

}  // namespace jaxe::codegen::cpu
