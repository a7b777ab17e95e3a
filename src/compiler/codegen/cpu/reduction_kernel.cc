// Reductions, windows, and the convolutions that reuse too little to be matmuls. The lanes
// of a vector hold either neighbouring results or neighbouring reduced elements of one result.
#include <numeric>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/running_totals.h"
#include "compiler/codegen/elemental/reduction.h"

namespace jaxe::codegen::cpu {
namespace {

// A window this small stays in the cache from one result to the next.
constexpr int64_t kLargestCachedWindow = 256;
constexpr int64_t kFewResults = 10;
constexpr int64_t kLongRow = 512;
constexpr int64_t kManyRows = 1024;

struct ReductionConfig {
  enum class Lanes : uint8_t { kResults, kReducedElements };

  Lanes lanes = Lanes::kResults;  // what the lanes of a vector hold
  Vectorization vectorization;    // of those
  // How many neighbours of the other kind one iteration takes. It divides their row.
  int64_t rows_at_once = 1;
  // So many vectors of results advance together. With 0, each is finished before the next begins.
  int64_t longest_strip = 0;
  // In that case, so many neighbours in the dimension before the vectors are taken with each.
  int64_t neighbours = 1;
  // Where the lanes hold reduced elements, so many neighbouring results are gathered into a vector
  // for the ops after the reduction.
  int epilogue_lanes = 1;
  // In that case too, each row can have so many results of a short last dimension, as a matrix that
  // multiplies a few vectors does. The rows then lie along the dimension before.
  int64_t results_in_row = 1;
};

// Results are taken in groups along the innermost dimension that has several.
int64_t row_of(const Dims& dims) { return product(dims) > 1 ? dims[innermost_dim(dims)] : 1; }

Dims dims_of_rows(Dims dims, int64_t results_in_row) {
  if (results_in_row > 1) dims.back() = 1;
  return dims;
}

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

// A short reduction in each reduced element, such as that of a word of packed weights, or null.
const hlo::Instruction* inner_reduction(const FusionContext& context) {
  const hlo::Instruction& hero = context.hero();
  if (hero.opcode != hlo::Opcode::kReduce) return nullptr;
  for (const hlo::Instruction* each : context.analysis.computation->post_order()) {
    if (each->opcode == hlo::Opcode::kReduce && each->shape == hero.operand(0)->shape) return each;
  }
  return nullptr;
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

bool reduces_long_rows(const hlo::Instruction& hero) {
  constexpr int64_t kShortest = 32;
  const Shape& terms = hero.operand(0)->shape;
  return hero.opcode == hlo::Opcode::kReduce &&
         contains(hero.attributes.dimensions, terms.rank() - 1) && terms.dims.back() >= 8 &&
         product(fusion::reduced_dims_of(hero)) >= kShortest;
}

// Few enough to leave registers for several rows, if they can be.
int64_t results_in_row(const Dims& dims) {
  if (dims.empty() || dims.back() > kFewResults) return 1;
  for (const int64_t count : {3, 5, 4}) {
    if (dims.back() % count == 0) return count;
  }
  return dims.back();
}

std::vector<ReductionConfig> candidates(const FusionContext& context, const Reduction& reduction) {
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
    configs.push_back({ReductionConfig::Lanes::kResults, each,
                       rows_at_once(context, reduced_dims.empty() ? 1 : reduced_dims.back()),
                       streams ? kLongestStripOfTotals : 0,
                       streams ? 1 : neighbours_for(context, each)});
  }
  return configs;
}

// They differ in how many results advance together, which leaves the order of each sum.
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

Dims in_groups(Dims dims, int64_t size) {
  if (size > 1) dims.back() /= size;
  return dims;
}

// The indices in the group with this index.
std::vector<Indices> members(const Indices& group, int64_t size) {
  std::vector<Indices> indices(size, group);
  for (int64_t i = 0; size > 1 && i < size; ++i) indices[i].back() = group.back() * size + i;
  return indices;
}

void reduce_across_results(const FusionContext& context, const Reduction& reduction,
                           const ReductionConfig& config) {
  const auto reduce_strip = [&](const Strip& strip) {
    const RunningTotals totals(context.builder, strip, reduction.initial());
    const RunningTotals block =
        reduction.sums_in_blocks(product(reduction.reduced_dims()))
            ? RunningTotals(context.builder, strip, reduction.lane_initial())
            : totals;
    const int64_t rows = config.rows_at_once;
    const auto step = [&](const Indices& group) {
      strip.each_iteration([&](const Iteration& iteration) {
        for (size_t i = 0; i < iteration.indices.size(); ++i) {
          Numbers total = block.get(iteration, i);
          for (const Indices& reduced_index : members(group, rows))
            total = reduction.accumulate(total, iteration.indices[i], reduced_index);
          block.set(iteration, i, total);
        }
      });
    };
    reduction.for_each_step(in_groups(reduction.reduced_dims(), rows), rows, step, [&] {
      strip.each_iteration([&](const Iteration& iteration) {
        for (size_t i = 0; i < iteration.indices.size(); ++i) {
          totals.set(iteration, i,
                     reduction.combine(totals.get(iteration, i), block.get(iteration, i)));
          block.set(iteration, i, reduction.lane_initial());
        }
      });
    });
    strip.each_iteration([&](const Iteration& iteration) {
      std::vector<Numbers> results;
      for (size_t i = 0; i < iteration.indices.size(); ++i)
        results.push_back(reduction.result(totals.get(iteration, i)));
      context.emit_epilogue(iteration.indices, results, iteration.tail);
    });
  };
  if (config.longest_strip > 0) {
    return for_each_strip(context, context.box, config.vectorization,
                          {.longest_strip = config.longest_strip}, reduce_strip);
  }
  const size_t dim = config.vectorization.first - 1;
  const auto reduce_groups = [&](const Dims& groups, int64_t first, int64_t neighbours) {
    for_each_strip(context, Box::whole(groups), config.vectorization, {}, [&](const Strip& strip) {
      strip.each_iteration([&](Iteration iteration) {
        if (config.neighbours > 1) {
          iteration.indices.resize(neighbours, Indices(iteration.indices[0]));
          for (int64_t i = 0; i < neighbours; ++i)
            iteration.indices[i][dim] = iteration.indices[i][dim] * neighbours + (first + i);
        }
        for (Indices& index : iteration.indices) index = context.box.at(index);
        reduce_strip({1, std::ssize(iteration.indices), strip.lanes,
                      [&](const auto& body) { body(iteration); }});
      });
    });
  };
  Dims groups = context.box.dims;
  if (config.neighbours == 1) return reduce_groups(groups, 0, 1);
  const int64_t rest = groups[dim] % config.neighbours;
  groups[dim] /= config.neighbours;
  reduce_groups(groups, 0, config.neighbours);
  groups[dim] = 1;
  if (rest > 0) reduce_groups(groups, context.box.dims[dim] - rest, rest);
}

// The loops over the reduced elements: the outer dimensions, the vectors, and what is unrolled.
Dims counts_of(const Dims& dims, const Vectorization& vectorization) {
  const auto [first, end, lanes] = vectorization;
  Dims counts(dims.begin(), dims.begin() + static_cast<ptrdiff_t>(first));
  counts.push_back(ceil_div(product(std::span(dims).subspan(first, end - first)), lanes));
  counts.push_back(product(std::span(dims).subspan(end)));
  return counts;
}

// In many short rows, the last vector is apart from the loop. A small operand, such as the vector
// that a matrix multiplies, then meets its slow edge once and not in every row.
void for_each_reduced_vector(const FusionContext& context, const Reduction& reduction,
                             const Vectorization& vectorization,
                             const std::function<void(const Iteration&)>& body,
                             const Builder::Body& after_block) {
  Builder& builder = context.builder;
  const Dims& dims = reduction.reduced_dims();
  Dims counts = counts_of(dims, vectorization);
  const int64_t unrolled = counts.back();
  const int64_t extent = product(std::span(dims).subspan(vectorization.first)) / unrolled;
  const int lanes = vectorization.lanes;
  const bool peels = extent == product(dims) && extent > lanes && extent % lanes != 0 &&
                     extent <= kLongRow && product(context.box.dims) >= kManyRows &&
                     !reduction.sums_in_blocks(product(counts));
  counts.pop_back();
  counts.back() -= peels;
  const auto visit = [&](Indices outer, const VectorPosition& vector) {
    outer.pop_back();
    body({unrolled_indices(dims, vectorization, std::move(outer), vector.position), vector.tail});
  };
  const auto step = [&](const Indices& at) {
    visit(at, vector_position(builder, at.back(), lanes, peels ? counts.back() * lanes : extent));
  };
  reduction.for_each_step(counts, unrolled, step, after_block);
  if (peels) visit(Indices(counts.size()), vector_position(builder, counts.back(), lanes, extent));
}

void unroll_together(const FusionContext& context, const hlo::Instruction& inner,
                     const std::vector<Indices>& results, const Indices& reduced_index) {
  std::vector<Indices> elements;
  elements.reserve(results.size());
  for (const Indices& result : results)
    elements.push_back(fusion::reduced_source(context.hero(), result, reduced_index).index);
  const std::vector<Numbers> totals = Reduction(context.values, inner).unrolled(elements);
  for (size_t i = 0; i < elements.size(); ++i)
    context.values.remember(inner, elements[i], totals[i]);
}

// The results at these indices share the loop over the reduced elements.
std::vector<Numbers> reduce_rows(const FusionContext& context, const Reduction& reduction,
                                 const Vectorization& vectorization,
                                 const std::vector<Indices>& indices) {
  const auto new_totals = [&] {
    std::vector<kernel::NumberVariables> totals;
    for (size_t i = 0; i < indices.size(); ++i)
      totals.emplace_back(reduction.lane_initial(), vectorization.lanes);
    return totals;
  };
  const int64_t terms = product(counts_of(reduction.reduced_dims(), vectorization));
  const std::vector<kernel::NumberVariables> totals = new_totals();
  const std::vector<kernel::NumberVariables> block =
      reduction.sums_in_blocks(terms) ? new_totals() : totals;
  const hlo::Instruction* short_reduction = inner_reduction(context);
  const auto step = [&](const Iteration& inner) {
    for (const Indices& reduced_index : inner.indices) {
      if (short_reduction) unroll_together(context, *short_reduction, indices, reduced_index);
    }
    for (size_t i = 0; i < block.size(); ++i) {
      const Numbers before = block[i].get();
      Numbers after = before;
      for (const Indices& reduced_index : inner.indices)
        after = reduction.accumulate(after, indices[i], reduced_index);
      block[i].set(select(inner.tail.mask(context.builder), after, before));
    }
  };
  for_each_reduced_vector(context, reduction, vectorization, step, [&] {
    for (size_t i = 0; i < block.size(); ++i) {
      totals[i].set(reduction.combine(totals[i].get(), block[i].get()));
      block[i].set(reduction.lane_initial());
    }
  });
  std::vector<Numbers> results;
  results.reserve(totals.size());
  for (const kernel::NumberVariables& total : totals)
    results.push_back(reduction.result(reduction.merge_lanes(total.get())));
  return results;
}

void reduce_across_lanes(const FusionContext& context, const Reduction& reduction,
                         const ReductionConfig& config) {
  Builder& builder = context.builder;
  const int64_t rows = config.rows_at_once;
  const int64_t count = rows * config.results_in_row;
  const int lanes = config.epilogue_lanes;
  Dims groups = in_groups(context.box.dims, config.results_in_row);
  const int64_t dim = innermost_dim(dims_of_rows(groups, config.results_in_row));
  if (rows * lanes > 1) groups[dim] /= rows * lanes;
  const auto reduce_group = [&](const Iteration& group) {
    const auto rows_at = [&](const Index& neighbour) {
      std::vector<Indices> indices;
      for (int64_t i = 0; i < rows; ++i) {
        Indices row = group.indices[0];
        // Far apart, each is a long stream for the prefetcher, however short a row is.
        if (rows * lanes > 1) row[dim] = (row[dim] + i * groups[dim]) * lanes + neighbour;
        for (const Indices& index : members(row, config.results_in_row))
          indices.push_back(context.box.at(index));
      }
      return indices;
    };
    const auto results_at = [&](const Index& neighbour) {
      return reduce_rows(context, reduction, config.vectorization, rows_at(neighbour));
    };
    if (lanes == 1) return context.emit_epilogue(rows_at(0), results_at(0), {});
    std::vector<Array> gathered;
    for (const Shape& leaf : context.hero().shape.leaves())
      gathered.push_back(Array::allocate(builder, leaf.dtype, count * lanes));
    builder.loop(lanes, [&](const Index& neighbour) {
      const std::vector<Numbers> results = results_at(neighbour);
      for (int64_t i = 0; i < count; ++i) store_all(gathered, neighbour + i * lanes, results[i]);
    });
    std::vector<Numbers> vectors;
    vectors.reserve(count);
    for (int64_t i = 0; i < count; ++i)
      vectors.push_back(load_all(builder, gathered, builder.lane(lanes) + i * lanes));
    context.emit_epilogue(rows_at(builder.lane(lanes)), vectors, {lanes});
  };
  loop_nest(context, Box::whole(groups), {groups.size(), groups.size(), 1}, {}, reduce_group);
}

void emit(const FusionContext& context, const Reduction& reduction, const ReductionConfig& config) {
  if (config.lanes == ReductionConfig::Lanes::kResults)
    return reduce_across_results(context, reduction, config);
  reduce_across_lanes(context, reduction, config);
}

}  // namespace

void emit_reduction(const FusionContext& context) {
  const Reduction reduction(context.values, context.hero());
  const std::vector<ReductionConfig> configs = candidates(context, reduction);
  const size_t best =
      context.cheapest(configs.size(), [&](size_t i) { emit(context, reduction, configs[i]); });
  emit(context, reduction, context.launch.choose(variants_of(configs[best], context.box.dims)));
}

}  // namespace jaxe::codegen::cpu
