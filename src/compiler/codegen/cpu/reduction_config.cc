#include "compiler/codegen/cpu/reduction_config.h"

#include <numeric>

#include "compiler/codegen/cpu/running_totals.h"
#include "compiler/fusion/thin_dots.h"

namespace jaxe::codegen::cpu {
namespace {

// A window this small stays in the cache from one result to the next.
constexpr int64_t kLargestCachedWindow = 256;

// Results are taken in groups along the innermost dimension that has several.
int64_t row_of(const Dims& dims) { return product(dims) > 1 ? dims[innermost_dim(dims)] : 1; }

bool is_short_reduce(const FusionContext& context) {
  constexpr size_t kShortFusion = 24;
  return context.hero().opcode == hlo::Opcode::kReduce &&
         context.analysis.computation->post_order().size() <= kShortFusion;
}

// A core keeps more cache misses in flight when it reads several rows at once. That is worth the
// longer code when a short computation runs over an array far larger than the caches.
int64_t rows_at_once(const FusionContext& context, int64_t rows) {
  constexpr int64_t kRows = 8;
  const bool pays = is_short_reduce(context) && context.hero().operand(0)->shape.byte_size() >
                                                    4 * context.target.l2_cache_bytes;
  return pays ? std::gcd(rows, kRows) : 1;
}

int epilogue_lanes(const FusionContext& context, const Dims& dims, int64_t rows_at_once) {
  constexpr int64_t kFewestResults = 128;
  const int lanes = lanes_for(product(dims), context.target);
  const int64_t in_step = rows_at_once * lanes;
  const bool pays =
      context.analysis.computation->root() != &context.hero() &&
      (!context.shares_tasks ||
       product(dims) >= std::max(kFewestResults, 2 * in_step * context.target.compute_units));
  return pays && row_of(dims) % in_step == 0 ? lanes : 1;
}

// The sums of several rows also hide each other's latency.
int64_t summed_rows_at_once(const FusionContext& context, int64_t rows, int64_t length) {
  constexpr int64_t kRows = 4;
  constexpr int64_t kElementsThatPay = 64 << 10;
  const hlo::Instruction* inner = inner_reduction(context);
  const bool pays =
      (is_short_reduce(context) || inner) &&
      (inner ? *inner : context.hero()).operand(0)->shape.element_count() >= kElementsThatPay;
  return std::max(length >= kLongRow ? rows_at_once(context, rows) : 1,
                  pays ? std::gcd(rows, kRows) : 1);
}

// Those of a convolution share the loads of its filter, and hide each other's latency.
int64_t neighbours_for(const FusionContext& context, const Vectorization& vectorization) {
  constexpr int64_t kMost = 8;
  if (context.hero().opcode != hlo::Opcode::kConvolution || vectorization.first == 0 ||
      vectorization.end < context.box.dims.size())
    return 1;
  // A divisor spares the code for the rest.
  const int64_t size = context.box.dims[vectorization.first - 1];
  for (int64_t count = kMost; count > kMost / 2; --count) {
    if (size % count == 0) return count;
  }
  return std::min(size, kMost);
}

// A filter's gradient has few results and long sums. Its neighbouring taps share a few steps'
// loads.
void share_among_taps(const FusionContext& context, const Dims& reduced_dims,
                      ReductionConfig& config) {
  const Dims& dims = context.box.dims;
  const int64_t dim = config.dim_of_neighbours(dims);
  if (context.hero().opcode != hlo::Opcode::kConvolution || dim < 0 ||
      config.vectorization.end < dims.size() || dims[dim] > fusion::kMostSlidingTaps) {
    return;
  }
  config.neighbours = dims[dim];
  for (const int64_t steps : {2, 3, 7, 5, 4}) {
    if (reduced_dims.back() % steps == 0) config.rows_at_once = steps;
  }
}

bool reduces_long_rows(const hlo::Instruction& hero) {
  constexpr int64_t kShortest = 32;
  const Shape& terms = hero.operand(0)->shape;
  return hero.opcode == hlo::Opcode::kReduce &&
         contains(hero.attributes.dimensions, terms.rank() - 1) &&
         terms.dims.back() >= kShortest / 4 && product(fusion::reduced_dims_of(hero)) >= kShortest;
}

// Few enough to leave registers for several rows, if they can be.
int64_t results_in_row(const Dims& dims) {
  if (dims.empty() || dims.back() > fusion::kMaxFewRows) return 1;
  for (const int64_t count : {3, 5, 4}) {
    if (dims.back() % count == 0) return count;
  }
  return dims.back();
}

}  // namespace

int64_t ReductionConfig::dim_of_neighbours(Dims dims) const {
  dims.resize(vectorization.first);
  return longest_strip > 0 ? innermost_dim(dims) : std::ssize(dims) - 1;
}

Dims dims_of_rows(Dims dims, int64_t results_in_row) {
  if (results_in_row > 1) dims.back() = 1;
  return dims;
}

const hlo::Instruction* inner_reduction(const FusionContext& context) {
  const hlo::Instruction& hero = context.hero();
  if (hero.opcode != hlo::Opcode::kReduce) return nullptr;
  for (const hlo::Instruction* each : context.analysis.computation->post_order()) {
    if (each->opcode == hlo::Opcode::kReduce && each->shape == hero.operand(0)->shape) return each;
  }
  return nullptr;
}

std::vector<ReductionConfig> reduction_candidates(const FusionContext& context,
                                                  const Reduction& reduction) {
  const Dims& dims = context.box.dims;
  const Dims& reduced_dims = reduction.reduced_dims();
  std::vector<ReductionConfig> configs;
  if (reduction.may_reorder()) {
    const int64_t max_sums =
        context.target.vector_registers * 3 / (inner_reduction(context) ? 8 : 4);
    Dims counts{1};
    if (const int64_t few = results_in_row(dims); few > 1) counts.push_back(few);
    for (const int64_t results : counts) {
      const Dims row_dims = dims_of_rows(dims, results);
      int64_t rows = summed_rows_at_once(context, row_of(row_dims), product(reduced_dims));
      while (rows > 1 && rows * results > max_sums) rows /= 2;
      for (const Vectorization& each : vectorizations(reduced_dims, context.target))
        configs.push_back({.lanes = ReductionConfig::Lanes::kReducedElements,
                           .vectorization = each,
                           .rows_at_once = rows,
                           .epilogue_lanes = epilogue_lanes(context, row_dims, rows),
                           .results_in_row = results});
    }
    // The estimate would overlook that a few results in the lanes read the matrix down its columns.
    if (counts.size() > 1 && reduces_long_rows(context.hero())) return configs;
  }
  const bool streams =
      context.hero().opcode == hlo::Opcode::kReduce || product(reduced_dims) > kLargestCachedWindow;
  for (const Vectorization& each : vectorizations(dims, context.target)) {
    const int64_t neighbours = streams ? 1 : neighbours_for(context, each);
    configs.push_back(
        {ReductionConfig::Lanes::kResults, each,
         rows_at_once(context, reduced_dims.empty() ? 1 : reduced_dims.back()),
         streams ? kLongestStripOfTotals : 0, neighbours,
         neighbours > 1 ? SlidingWindow::of(context.hero(), each.first - 1) : std::nullopt});
    if (streams) share_among_taps(context, reduced_dims, configs.back());
  }
  return configs;
}

std::vector<ReductionConfig> variants_of(const ReductionConfig& config, const Dims& dims) {
  std::vector<ReductionConfig> variants{config};
  const auto vary = [&](int64_t ReductionConfig::*field, int64_t size, const Dims& counts) {
    for (const int64_t count : counts) {
      if (size % count == 0 && count != config.*field) variants.emplace_back(config).*field = count;
    }
  };
  const auto [first, end, lanes] = config.vectorization;
  if (config.lanes == ReductionConfig::Lanes::kReducedElements) {
    vary(&ReductionConfig::rows_at_once,
         row_of(dims_of_rows(dims, config.results_in_row)) / config.epilogue_lanes, {1, 2, 4, 8});
  } else if (config.longest_strip > 0) {
    vary(&ReductionConfig::longest_strip, 0, {config.longest_strip / 4, config.longest_strip / 16});
  } else if (first > 0 && end == dims.size()) {
    vary(&ReductionConfig::neighbours, dims[first - 1], {1, 2, 4, 7, 8});
  }
  return variants;
}

}  // namespace jaxe::codegen::cpu
