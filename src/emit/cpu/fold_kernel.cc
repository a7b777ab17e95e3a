// Reductions, windows, and the convolutions that reuse too little to be matrix products. The lanes
// of a vector hold either neighbouring results or neighbouring terms of one result.
#include "emit/cpu/kernels.h"
#include "emit/cpu/running_totals.h"
#include "emit/cpu/walk.h"
#include "emit/fold.h"

namespace jaxe::emit::cpu {
namespace {

// A window this small stays in the cache from one result to the next.
constexpr int64_t kLargestCachedWindow = 256;

void fold_across_results(const StageContext& context, const Fold& fold,
                         const Vectorization& vectorization) {
  const auto fold_run = [&](const Run& run) {
    const RunningTotals totals(context.builder, run, fold.initial());
    for_each_index(context.builder, fold.terms(), [&](const Indices& term) {
      run.each_step([&](const Step& step) {
        for (size_t i = 0; i < step.places.size(); ++i) {
          totals.set(step, i, fold.accumulate(totals.get(step, i), step.places[i], term));
        }
      });
    });
    run.each_step([&](const Step& step) {
      std::vector<Numbers> results;
      for (size_t i = 0; i < step.places.size(); ++i)
        results.push_back(fold.result(totals.get(step, i)));
      context.finish(step.places, results, step.tail);
    });
  };
  const bool streams =
      context.hero().opcode == hlo::Opcode::kReduce || product(fold.terms()) > kLargestCachedWindow;
  if (streams)
    return walk_runs(context, context.box, vectorization, {.longest_run = kLongestRunOfTotals},
                     fold_run);
  walk_runs(context, context.box, vectorization, {}, [&](const Run& run) {
    run.each_step([&](const Step& step) {
      fold_run({1, run.places_in_step, run.lanes, [&](const auto& body) { body(step); }});
    });
  });
}

// `results` has one lane. What it unrolls shares the loop over the terms.
void fold_along_terms(const StageContext& context, const Fold& fold, const Vectorization& results,
                      const Vectorization& terms) {
  walk(context, context.box, results, true, [&](const Step& outer) {
    std::vector<kernel::NumberVariables> totals;
    for (size_t i = 0; i < outer.places.size(); ++i)
      totals.emplace_back(fold.lane_initial(), terms.lanes);
    walk(context, Box::whole(fold.terms()), terms, false, [&](const Step& inner) {
      for (size_t i = 0; i < totals.size(); ++i) {
        const Numbers before = totals[i].get();
        Numbers after = before;
        for (const Indices& term : inner.places)
          after = fold.accumulate(after, outer.places[i], term);
        totals[i].set(select(inner.tail.mask(context.builder), after, before));
      }
    });
    std::vector<Numbers> merged;
    for (const kernel::NumberVariables& total : totals)
      merged.push_back(fold.result(fold.merge_lanes(total.get())));
    context.finish(outer.places, merged, {});
  });
}

}  // namespace

void emit_fold(const StageContext& context) {
  const Fold fold(context.values, context.hero());
  std::vector<std::function<void()>> schedules;
  const Dims& dims = context.box.dims;
  const std::vector<Vectorization> across = vectorizations(dims, context.target);
  if (fold.may_reorder()) {
    std::vector<Vectorization> scalar{{dims.size(), dims.size(), 1}};
    constexpr int64_t kMostSharingResults = 4;
    if (!dims.empty() && dims.back() > 1 && dims.back() <= kMostSharingResults)
      scalar.push_back({dims.size() - 1, dims.size() - 1, 1});
    for (const Vectorization& results : scalar) {
      for (const Vectorization& terms : vectorizations(fold.terms(), context.target)) {
        schedules.emplace_back(
            [&, results, terms] { fold_along_terms(context, fold, results, terms); });
      }
    }
  }
  for (const Vectorization& option : across)
    schedules.emplace_back([&, option] { fold_across_results(context, fold, option); });
  context.emit_cheapest(schedules.size(), [&](size_t i) { schedules[i](); });
}

}  // namespace jaxe::emit::cpu
