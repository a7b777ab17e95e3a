// Reductions, windows, and the convolutions that reuse too little to be matmuls. The lanes
// of a vector hold either neighbouring results or neighbouring reduced elements of one result.
#include <utility>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/reduction_config.h"
#include "compiler/codegen/cpu/running_totals.h"

namespace jaxe::codegen::cpu {
namespace {

constexpr int64_t kManyRows = 1024;
constexpr int64_t kSlidingStripBytes = 1536;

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
  const std::optional<SlidingWindow>& sliding = config.sliding;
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
    const auto slide = [&](Indices reduced_index) {
      strip.each_iteration([&](const Iteration& iteration) {
        for (const auto [i, tap] : sliding->products(std::ssize(iteration.indices))) {
          reduced_index[sliding->reduced_dim] = tap;
          block.set(
              iteration, i,
              reduction.accumulate(block.get(iteration, i), iteration.indices[i], reduced_index));
        }
      });
    };
    const Builder::Body after_block = [&] {
      strip.each_iteration([&](const Iteration& iteration) {
        for (size_t i = 0; i < iteration.indices.size(); ++i) {
          totals.set(iteration, i,
                     reduction.combine(totals.get(iteration, i), block.get(iteration, i)));
          block.set(iteration, i, reduction.lane_initial());
        }
      });
    };
    Dims counts = in_groups(reduction.reduced_dims(), rows);
    if (sliding) {
      const int64_t taps = std::exchange(counts[sliding->reduced_dim], 1);
      reduction.for_each_step(counts, taps, slide, after_block);
    } else {
      reduction.for_each_step(counts, rows, step, after_block);
    }
    strip.each_iteration([&](const Iteration& iteration) {
      std::vector<Numbers> results;
      for (size_t i = 0; i < iteration.indices.size(); ++i)
        results.push_back(reduction.result(totals.get(iteration, i)));
      context.emit_epilogue(iteration.indices, results, iteration.tail);
    });
  };
  if (config.longest_strip > 0 && config.neighbours == 1) {
    return for_each_strip(context, context.box, config.vectorization,
                          {.longest_strip = config.longest_strip}, reduce_strip);
  }
  const int64_t dim = config.dim_of_neighbours(context.box.dims);
  const auto reduce_groups = [&](const Dims& groups, int64_t first, int64_t neighbours) {
    const auto with_neighbours = [&](Iteration iteration) {
      if (config.neighbours > 1) {
        iteration.indices.resize(neighbours, Indices(iteration.indices[0]));
        for (int64_t i = 0; i < neighbours; ++i)
          iteration.indices[i][dim] = iteration.indices[i][dim] * neighbours + (first + i);
      }
      for (Indices& index : iteration.indices) index = context.box.at(index);
      return iteration;
    };
    const auto all_at_once = [&](const Strip& strip) {
      const auto each_iteration = [&](const auto& body) {
        strip.each_iteration([&](const Iteration& each) { body(with_neighbours(each)); });
      };
      reduce_strip({strip.max_iterations, neighbours, strip.lanes, each_iteration});
    };
    const auto one_by_one = [&](const Strip& strip) {
      strip.each_iteration([&](const Iteration& each) {
        const Iteration iteration = with_neighbours(each);
        reduce_strip({1, std::ssize(iteration.indices), strip.lanes,
                      [&](const auto& body) { body(iteration); }});
      });
    };
    // Along a strip, the tests for padding are made once, and each row of the input is one stream.
    const int64_t longest = sliding ? kSlidingStripBytes / context.target.vector_bytes
                                    : ceil_div(config.longest_strip, config.neighbours);
    for_each_strip(
        context, Box::whole(groups), config.vectorization, {.longest_strip = longest},
        [&](const Strip& strip) { longest > 0 ? all_at_once(strip) : one_by_one(strip); });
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
  const std::vector<ReductionConfig> configs = reduction_candidates(context, reduction);
  const size_t best =
      context.cheapest(configs.size(), [&](size_t i) { emit(context, reduction, configs[i]); });
  emit(context, reduction, context.launch.choose(variants_of(configs[best], context.box.dims)));
}

}  // namespace jaxe::codegen::cpu
