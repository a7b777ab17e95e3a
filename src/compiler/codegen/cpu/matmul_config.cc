#include "compiler/codegen/cpu/matmul_config.h"

#include <algorithm>
#include <optional>

#include "compiler/codegen/elemental/matmul_view.h"

namespace jaxe::codegen::cpu {
namespace {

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

// The longest run of innermost dimensions over which all the operands are evenly spaced.
int64_t even_run(const MatmulView& view, const std::vector<int>& operands, bool along_k,
                 const Dims& dims) {
  int64_t run = 1;
  for (auto size = dims.rbegin(); size != dims.rend(); ++size) {
    const auto is_even = [&](int operand) {
      return view.spacing(operand, along_k, run * *size).has_value();
    };
    if (run > 1 && !std::all_of(operands.begin(), operands.end(), is_even)) break;
    run *= *size;
  }
  return run;
}

MatmulConfig config_for(const FusionContext& context, int row_operand,
                        const std::optional<WordDot>& dot) {
  const Target& target = context.target;
  const MatmulView view(context);
  const int column_operand = 1 - row_operand;
  const auto is_converted = [&](int operand) {
    return context.hero().operand(operand)->shape.dtype != view.scalar();
  };
  MatmulProblem problem{.batches = view.batches(),
                        .rows = view.extent(row_operand),
                        .columns = view.extent(column_operand),
                        .k_size = ceil_div(view.k_size(), dot ? dot->mma().k : 1),
                        .element_bytes = byte_width(dot ? dot->mma().accumulator : view.scalar()),
                        .cores = context.shares_tasks ? target.compute_units : 1};
  MatmulConfig config{.row_operand = row_operand, .dot = dot};

  const std::optional<int64_t> row_step =
      view.spacing(row_operand, true, even_run(view, {row_operand}, true, view.reduced_dims()));
  config.packs_rows = dot || !row_step || is_converted(row_operand) ||
                      std::abs(*row_step) * problem.element_bytes > kWidestUnpackedStepBytes;
  problem.row_group = config.packs_rows
                          ? problem.rows
                          : even_run(view, {row_operand}, false, view.own_dims(row_operand));
  const std::vector<RegisterTile> tiles = register_tiles(problem, target);
  // Columns that lie as packing would leave them.
  const std::optional<int64_t> column_step = view.spacing(column_operand, true, problem.k_size);
  const auto panel = std::ranges::find_if(tiles, [&](const RegisterTile& each) {
    return !dot && !is_converted(column_operand) && column_step == each.columns() &&
           view.spacing(column_operand, false, each.columns()) == 1;
  });
  const bool is_packed_already =
      panel != tiles.end() && (panel == tiles.begin() || problem.columns > panel->columns());
  config.tile = is_packed_already ? *panel : tiles.front();
  const RegisterTile& tile = config.tile;
  const int64_t row_tiles = ceil_div(problem.rows, tile.rows);
  const int64_t column_tiles = ceil_div(problem.columns, tile.columns());

  const bool is_contiguous = view.spacing(column_operand, false, problem.columns) == 1;
  config.packs_columns = !is_packed_already && (dot || !is_contiguous || row_tiles > 2);
  const bool is_large =
      problem.columns * problem.k_size * problem.element_bytes > target.l2_cache_bytes / 8;
  const bool streams = !config.packs_columns && !is_packed_already &&
                       (!config.packs_rows || row_tiles == 1) && column_tiles > 2 && is_large;

  // Tiles go down the columns, where the processor does not foresee what their epilogue touches.
  config.prefetches = column_tiles > 2 && row_tiles > 2 &&
                      context.hero().shape.byte_size() > target.l2_cache_bytes / 4;

  // Packing then finds its source in the cache, and memory works while the core multiplies.
  config.prefetches_columns =
      config.packs_columns &&
      problem.columns * problem.k_size * problem.element_bytes > target.l2_cache_bytes / 2;

  const bool takes_large_blocks =
      std::min({problem.rows, problem.columns, problem.k_size}) >= kMinLargeSide;
  const int64_t k_bytes = takes_large_blocks ? kLargeKBlockBytes : kKBlockBytes;
  // Two blocks for each core let the others make up for a slow one.
  if (takes_large_blocks && problem.cores > 1) problem.cores *= 2;

  std::vector<int> unpacked;
  if (!config.packs_rows) unpacked.push_back(row_operand);
  if (!config.packs_columns) unpacked.push_back(column_operand);
  config.k_blocks = choose_k_blocks(
      problem.k_size, dot ? problem.k_size : even_run(view, unpacked, true, view.reduced_dims()),
      streams ? kStreamedKBlock : k_bytes / problem.element_bytes);

  // The rows' elements and the partial sums each get a share of a cache.
  const int64_t budget =
      (takes_large_blocks ? kLargeBlockBytes : target.l2_cache_bytes / 2) / problem.element_bytes;
  const int64_t max_rows =
      std::min(problem.rows, std::max<int64_t>(budget / config.k_blocks.length(), tile.rows));
  const int64_t max_columns = streams                     ? kStreamedColumns
                              : config.k_blocks.count > 1 ? budget / max_rows
                                                          : problem.columns;
  config.block = choose_block(
      problem, tile,
      {ceil_div(max_rows, tile.rows), std::max<int64_t>(ceil_div(max_columns, tile.columns()), 1)});
  config.problem = problem;
  return config;
}

// Words pay where the columns would be packed anyway, and fill a vector.
MatmulConfig config_for(const FusionContext& context, int row_operand) {
  const MatmulConfig plain = config_for(context, row_operand, std::nullopt);
  const std::optional<WordDot> dot = WordDot::of(context, row_operand);
  if (!dot || !plain.packs_columns) return plain;
  const MatmulConfig in_words = config_for(context, row_operand, dot);
  return in_words.tile.lanes == dot->mma().n ? in_words : plain;
}

}  // namespace

std::vector<MatmulConfig> matmul_candidates(const FusionContext& context) {
  return {config_for(context, 0), config_for(context, 1)};
}

std::vector<MatmulConfig> variants_of(const MatmulConfig& config,
                                      const std::vector<MatmulConfig>& candidates,
                                      const Target& target) {
  std::vector<MatmulConfig> variants{config};
  const auto add = [&]() -> MatmulConfig& { return variants.emplace_back(config); };
  for (const MatmulConfig& other : candidates) {
    if (other.row_operand != config.row_operand && other.k_blocks == config.k_blocks &&
        other.dot.has_value() == config.dot.has_value()) {
      variants.push_back(other);
    }
  }
  const int64_t rows = config.block.row_tiles * config.tile.rows;
  const int64_t columns = config.block.column_tiles * config.tile.columns();
  // The best of each other width.
  std::vector<int> widths{config.tile.vectors};
  for (const RegisterTile& tile : register_tiles(config.problem, target)) {
    if (widths.size() == 3 || std::ranges::count(widths, tile.vectors) > 0) continue;
    widths.push_back(tile.vectors);
    MatmulConfig& variant = add();
    variant.tile = tile;
    variant.block = {ceil_div(rows, tile.rows), ceil_div(columns, tile.columns())};
  }
  for (const int64_t share : {2, 4}) {
    if (config.block.row_tiles >= share)
      add().block.row_tiles = ceil_div(config.block.row_tiles, share);
  }
  if (config.block.column_tiles > 1)
    add().block.column_tiles = ceil_div(config.block.column_tiles, 2);
  add().prefetches = !config.prefetches;
  if (config.packs_columns) add().prefetches_columns = !config.prefetches_columns;
  if (!config.packs_rows) add().packs_rows = true;
  if (!config.packs_columns) add().packs_columns = true;
  return variants;
}

}  // namespace jaxe::codegen::cpu
