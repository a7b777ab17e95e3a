#include "compiler/codegen/launches/parallel_kernel.h"

#include <algorithm>

#include "compiler/codegen/launches/thunk_function.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen {
namespace {

using kernel::Index;
using kernel::Value;
using program::Thunk;
using program::WhileThunk;

program::Slice counter_of(const WhileThunk& loop) {
  return {loop.shares->first.slot, loop.shares->first.offset, sizeof(int32_t)};
}

// Each work-group takes a trip in each round. They start from the count in the first share.
void add_rounds(ThunkFunction& function, const WhileThunk& loop, int64_t rounds) {
  kernel::Builder& builder = function.builder();
  const int64_t groups = loop.shares->count - 1;
  builder.task_loop(groups, [&](const Index& group) {
    const Value first = function.decide_on(counter_of(loop)) + evaluate(builder, group);
    function.move_to_share(*loop.shares, group + 1);
    const kernel::Variable trip(first, 1);
    Value end = first + rounds * groups;
    if (loop.trip_count) end = min(end, builder.integer(DType::kS32, *loop.trip_count));
    const int64_t repeats = std::min(rounds * groups, loop.trip_count.value_or(1));
    builder.forever(rounds, [&] {
      builder.leave_loop_if(trip.get() >= end);
      function.set(counter_of(loop), trip.get());
      if (!loop.trip_count) {
        function.add_all(loop.condition, repeats);
        builder.leave_loop_if(function.decide_on(loop.predicate) == 0);
      }
      function.add_all(loop.body, repeats);
      trip.set(trip.get() + groups);
    });
  });
}

program::KernelThunk advance(const WhileThunk& loop, int64_t trips, const LaunchContext& context) {
  ThunkFunction function(context, ThunkFunction::Calls::kAny);
  function.set(counter_of(loop), function.decide_on(counter_of(loop)) + trips);
  return function.finish();
}

}  // namespace

bool append_parallel_kernel(const Thunk& thunk, const LaunchContext& context,
                            program::Sequence& thunks) {
  const auto& loop = std::get<WhileThunk>(thunk.action);
  const int64_t groups = loop.shares->count - 1;
  ThunkFunction one_trip(context, ThunkFunction::Calls::kAny);
  one_trip.add_all(loop.body, 1);
  if (!one_trip.is_possible()) return false;
  // The work-groups of a core take turns, so each gets a part of the calls that one alone would.
  const int64_t crowd = ceil_div(groups, context.target.compute_units);
  const int64_t rounds =
      std::clamp<int64_t>(ThunkFunction::kMaxCallsInLaunch / crowd / one_trip.calls_made(), 1,
                          ceil_div(loop.trip_count.value_or(INT32_MAX / 2), groups));
  ThunkFunction function(context, ThunkFunction::Calls::kAny);
  add_rounds(function, loop, rounds);
  if (!function.is_possible()) return false;
  program::KernelThunk launch = function.finish();
  launch.group_count = groups;
  const int64_t trips = rounds * groups;
  if (loop.trip_count && *loop.trip_count <= trips) {
    thunks.push_back({std::move(launch), thunk.label, thunk.source});
    return true;
  }
  WhileThunk outer{loop.condition,
                   loop.predicate,
                   {{std::move(launch), thunk.label, thunk.source},
                    {advance(loop, trips, context), thunk.label, thunk.source}}};
  if (loop.trip_count) outer.trip_count = ceil_div(*loop.trip_count, trips);
  thunks.push_back({std::move(outer), thunk.label, thunk.source});
  return true;
}

}  // namespace jaxe::codegen
