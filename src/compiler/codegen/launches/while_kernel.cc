#include "compiler/codegen/launches/while_kernel.h"

#include "compiler/codegen/launches/thunk_function.h"

namespace jaxe::codegen {

using program::Thunk;
using program::WhileThunk;

bool append_while_kernel(const Thunk& thunk, const LaunchContext& context,
                         program::Sequence& thunks) {
  const auto& loop = std::get<WhileThunk>(thunk.action);
  ThunkFunction one_trip(context, ThunkFunction::Calls::kTiny);
  one_trip.add_trips(loop, 1);
  if (!one_trip.is_possible() || one_trip.calls_made() > ThunkFunction::kMaxCallsInLaunch ||
      !(is_gpu(context.target) || one_trip.calls_are_tiny())) {
    return false;
  }
  const auto launch = [&](int64_t trips) {
    ThunkFunction function(context, ThunkFunction::Calls::kTiny);
    function.add_trips(loop, trips);
    return Thunk{function.finish(), thunk.label, thunk.source};
  };
  // The host repeats a launch of so many trips for as long as the loop goes on.
  const int64_t max_trips = ThunkFunction::kMaxCallsInLaunch / one_trip.calls_made();
  if (!loop.trip_count || *loop.trip_count >= max_trips) {
    WhileThunk outer{loop.condition, loop.predicate, {launch(max_trips)}};
    if (loop.trip_count) outer.trip_count = *loop.trip_count / max_trips;
    thunks.push_back({std::move(outer), thunk.label, thunk.source});
  }
  if (loop.trip_count.value_or(0) % max_trips != 0)
    thunks.push_back(launch(*loop.trip_count % max_trips));
  return true;
}

}  // namespace jaxe::codegen
