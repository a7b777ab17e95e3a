// Cumulative folds in linear time, for any associative combiner.
#include "emit/cpu/kernels.h"
#include "emit/cpu/running_totals.h"
#include "emit/cpu/walk.h"
#include "emit/fold.h"
#include "kernel/arithmetic.h"
#include "kernel/index_values.h"

namespace jaxe::emit::cpu {
namespace {

class ScanEmitter {
 public:
  explicit ScanEmitter(const StageContext& context)
      : context_(context),
        fold_(context.values, context.hero()),
        scan_(*fusion::as_scan(context.hero())),
        length_(context.box.dims[scan_.dim]),
        lines_(context.box) {
    lines_.dims[scan_.dim] = 1;
  }

  void emit() const {
    const std::vector<Vectorization> across = vectorizations(lines_.dims, context_.target);
    context_.emit_cheapest(1 + across.size(),
                           [&](size_t i) { i == 0 ? along_lines() : across_lines(across[i - 1]); });
  }

 private:
  Numbers inputs_at(const Indices& place) const {
    return context_.values.operands_at(context_.hero(), 0, context_.hero().operands().size() / 2,
                                       place);
  }

  // The combiner always sees its operands in the order of their positions.
  Numbers extend(const Numbers& total, const Numbers& next) const {
    return scan_.is_reverse ? fold_.combine(next, total) : fold_.combine(total, next);
  }

  void across_lines(const Vectorization& vectorization) const {
    walk_runs(context_, lines_, vectorization, {.longest_run = kLongestRunOfTotals},
              [&](const Run& run) {
                const RunningTotals totals(context_.builder, run, fold_.initial());
                context_.builder.loop(length_, [&](const Index& count) {
                  run.each_step([&](Step step) {
                    std::vector<Numbers> results;
                    for (size_t i = 0; i < step.places.size(); ++i) {
                      step.places[i][scan_.dim] = scan_.is_reverse ? length_ - 1 - count : count;
                      results.push_back(extend(totals.get(step, i), inputs_at(step.places[i])));
                      totals.set(step, i, results.back());
                    }
                    context_.finish(step.places, results, step.tail);
                  });
                });
              });
  }

  // Each lane takes in the lane 1, 2, 4, ... before it.
  Numbers scan_vector(Numbers totals, int lanes) const {
    Builder& builder = context_.builder;
    const Value lane = evaluate(builder, builder.lane(lanes));
    for (int distance = 1; distance < lanes; distance *= 2) {
      std::vector<int> picks(lanes);
      for (int i = 0; i < lanes; ++i) picks[i] = std::max(i - distance, 0);
      const Numbers before = map_parts(totals, [&](Value part) {
        return shuffle(splat(part, lanes), splat(part, lanes), picks);
      });
      totals = select(lane >= distance, extend(before, totals), totals);
    }
    return totals;
  }

  void along_lines() const {
    Builder& builder = context_.builder;
    const int lanes = lanes_for(length_, context_.target);
    const size_t rank = lines_.dims.size();
    walk(context_, lines_, {rank, rank, 1}, true, [&](const Step& line) {
      const kernel::NumberVariables carry(fold_.initial(), 1);
      builder.loop(ceil_div(length_, lanes), [&](const Index& vector) {
        const VectorPosition next = vector_position(builder, vector, lanes, length_);
        Indices place = line.places[0];
        place[scan_.dim] = scan_.is_reverse ? length_ - 1 - next.position : next.position;
        const Numbers totals = extend(carry.get(), scan_vector(inputs_at(place), lanes));
        carry.set(map_parts(totals, [&](Value part) { return take_lanes(part, lanes - 1); }));
        context_.finish({place}, {totals}, next.tail);
      });
    });
  }

  const StageContext& context_;
  Fold fold_;
  fusion::Scan scan_;
  int64_t length_;
  Box lines_;  // one index for each line that is scanned
};

}  // namespace

void emit_scan(const StageContext& context) { ScanEmitter(context).emit(); }

}  // namespace jaxe::emit::cpu
