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

// A core keeps more cache misses in flight when it reads several rows at once. That is worth the
// longer code when a short computation runs over an array far larger than the caches.
int64_t rows_at_once(const FusionContext& context, const Dims& dims) {
  constexpr int64_t kRows = 8;
  constexpr size_t kShortFusion = 16;
  const Shape& input = context.hero().operand(0)->shape;
  const bool pays = context.hero().opcode == hlo::Opcode::kReduce &&
                    input.byte_size() > 4 * context.target.l2_cache_bytes &&
                    context.analysis.computation->post_order().size() <= kShortFusion;
  return pays && !dims.empty() ? std::gcd(dims.back(), kRows) : 1;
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
                           const Vectorization& vectorization) {
  const auto reduce_strip = [&](const Strip& strip) {
    const RunningTotals totals(context.builder, strip, reduction.initial());
    const int64_t rows = rows_at_once(context, reduction.reduced_dims());
    for_each_index(context.builder, in_groups(reduction.reduced_dims(), rows),
                   [&](const Indices& group) {
                     strip.each_iteration([&](const Iteration& iteration) {
                       for (size_t i = 0; i < iteration.indices.size(); ++i) {
                         Numbers total = totals.get(iteration, i);
                         for (const Indices& reduced_index : members(group, rows))
                           total = reduction.accumulate(total, iteration.indices[i], reduced_index);
                         totals.set(iteration, i, total);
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
  const bool streams = context.hero().opcode == hlo::Opcode::kReduce ||
                       product(reduction.reduced_dims()) > kLargestCachedWindow;
  if (streams)
    return for_each_strip(context, context.box, vectorization,
                          {.longest_strip = kLongestStripOfTotals}, reduce_strip);
  for_each_strip(context, context.box, vectorization, {}, [&](const Strip& strip) {
    strip.each_iteration([&](const Iteration& iteration) {
      reduce_strip(
          {1, strip.indices_in_iteration, strip.lanes, [&](const auto& body) { body(iteration); }});
    });
  });
}

// Neighbouring results, `together` at a time, share the loop over the reduced elements.
void reduce_across_lanes(const FusionContext& context, const Reduction& reduction, int64_t together,
                         const Vectorization& reduced_elements) {
  const Dims groups = in_groups(context.box.dims, together);
  loop_nest(context, Box::whole(groups), {groups.size(), groups.size(), 1}, {},
            [&](const Iteration& group) {
              std::vector<Indices> indices = members(group.indices[0], together);
              for (Indices& index : indices) index = context.box.at(index);
              std::vector<kernel::NumberVariables> totals;
              for (size_t i = 0; i < indices.size(); ++i)
                totals.emplace_back(reduction.lane_initial(), reduced_elements.lanes);
              loop_nest(context, Box::whole(reduction.reduced_dims()), reduced_elements,
                        {.is_parallel = false}, [&](const Iteration& inner) {
                          for (size_t i = 0; i < totals.size(); ++i) {
                            const Numbers before = totals[i].get();
                            Numbers after = before;
                            for (const Indices& reduced_index : inner.indices)
                              after = reduction.accumulate(after, indices[i], reduced_index);
                            totals[i].set(select(inner.tail.mask(context.builder), after, before));
                          }
                        });
              std::vector<Numbers> merged;
              for (const kernel::NumberVariables& total : totals)
                merged.push_back(reduction.result(reduction.merge_lanes(total.get())));
              context.emit_epilogue(indices, merged, {});
            });
}

}  // namespace

void emit_reduction(const FusionContext& context) {
  const Reduction reduction(context.values, context.hero());
  std::vector<std::function<void()>> schedules;
  const Dims& dims = context.box.dims;
  const std::vector<Vectorization> across = vectorizations(dims, context.target);
  if (reduction.may_reorder()) {
    constexpr int64_t kFewResults = 4;
    constexpr int64_t kLongRow = 512;
    Dims groupings{product(reduction.reduced_dims()) >= kLongRow ? rows_at_once(context, dims) : 1};
    if (!dims.empty() && dims.back() <= kFewResults && dims.back() != groupings[0])
      groupings.push_back(dims.back());
    for (const int64_t together : groupings) {
      for (const Vectorization& reduced_elements :
           vectorizations(reduction.reduced_dims(), context.target)) {
        schedules.emplace_back([&, together, reduced_elements] {
          reduce_across_lanes(context, reduction, together, reduced_elements);
        });
      }
    }
  }
  for (const Vectorization& option : across)
    schedules.emplace_back([&, option] { reduce_across_results(context, reduction, option); });
  context.emit_cheapest(schedules.size(), [&](size_t i) { schedules[i](); });
}

}  // namespace jaxe::codegen::cpu
