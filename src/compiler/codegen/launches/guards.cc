#include "compiler/codegen/launches/guards.h"

#include <algorithm>

#include "compiler/codegen/launches/merging.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/memory.h"

namespace jaxe::codegen {
namespace {

using kernel::Value;
using program::KernelThunk;
using program::Sequence;

// About as many idle launches, and idle work-groups, take the time of two waits for the host.
constexpr int64_t kMaxIdleLaunches = 32;
constexpr int64_t kMaxIdleGroups = 1 << 15;
constexpr int64_t kMaxGuardedTrips = 8;

// Holds if a conditional with this selector takes this branch.
struct Guard {
  program::Slice selector;
  size_t branch = 0;
  size_t branch_count = 2;
};

Value holds(const Guard& guard, kernel::Builder& builder, const kernel::Buffer& selector) {
  if (guard.selector.size == 1) {
    const Value is_true = load(builder, selector, 0) != 0;
    return guard.branch == 0 ? is_true : ~is_true;
  }
  const Value chosen = load_as(builder, selector, 0, {DType::kU32});
  return guard.branch + 1 < guard.branch_count ? chosen == guard.branch : chosen >= guard.branch;
}

bool writes(const KernelThunk& launch, const program::Slice& slice, const LaunchContext& context) {
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    if (context.function_of(launch).writes[i] && overlap(launch.arguments[i], slice)) return true;
  }
  return false;
}

KernelThunk guarded(const KernelThunk& launch, const Guard& guard, const LaunchContext& context) {
  Wrapper wrapper(context, context.function_of(launch).printed.attributes.group_size);
  kernel::Builder& builder = wrapper.builder();
  const std::vector<kernel::Buffer> buffers = wrapper.take_in(launch);
  const kernel::Buffer selector = wrapper.add_argument(guard.selector, false);
  builder.task_loop(launch.group_count, [&](const kernel::Index& task) {
    const Value runs = holds(guard, builder, selector);
    if (writes(launch, guard.selector, context)) builder.barrier(kernel::Fence::kAll);
    builder.when(runs, 1, [&] {
      context.module.call(builder, launch.kernel, evaluate(builder, task),
                          builder.integer(DType::kS32, launch.group_count),
                          wrapper.pointers_to(buffers));
    });
  });
  return wrapper.finish(launch.group_count);
}

// Only the last thunk may change the selector, and only if it is one work-group.
bool append_guarded(const Sequence& thunks, const Guard& guard, bool ends_with_decision,
                    const LaunchContext& context, Sequence& out) {
  for (const program::Thunk& thunk : thunks) {
    const std::optional<KernelThunk> launch = context.as_callable(thunk);
    if (!launch || std::ssize(launch->arguments) >= max_arguments(context.target)) return false;
    const bool may_decide =
        ends_with_decision && &thunk == &thunks.back() && launch->group_count == 1;
    if (!may_decide && writes(*launch, guard.selector, context)) return false;
    out.push_back({guarded(*launch, guard, context), thunk.label, thunk.source});
  }
  return true;
}

// How often these launches could all be idle, before a wait for the host would be cheaper.
int64_t affordable_repeats(const Sequence& launches) {
  int64_t groups = 1;
  for (const program::Thunk& thunk : launches)
    groups += std::get<KernelThunk>(thunk.action).group_count;
  return std::min(kMaxIdleLaunches / std::max<int64_t>(std::ssize(launches), 1),
                  kMaxIdleGroups / groups);
}

// More thunks than this will not merge into few enough launches.
bool is_short(const Sequence& thunks) { return std::ssize(thunks) <= 4 * kMaxIdleLaunches; }

}  // namespace

bool append_guarded_branches(const program::ConditionalThunk& conditional,
                             const LaunchContext& context, Sequence& thunks) {
  const size_t count = conditional.branches.size();
  if (!context.is_on_device[conditional.selector.slot]) return false;
  Sequence all;
  for (size_t i = 0; i < count; ++i) {
    const Sequence& branch = conditional.branches[i];
    if (!is_short(branch) || !is_short(all) ||
        !append_guarded(branch, {conditional.selector, i, count}, false, context, all)) {
      return false;
    }
  }
  Sequence merged = all;
  merge_launches(merged, context);
  if (affordable_repeats(merged) < 2) return false;
  thunks.insert(thunks.end(), all.begin(), all.end());
  return true;
}

void guard_trips(program::WhileThunk& loop, const LaunchContext& context) {
  if (loop.trip_count) return;
  Sequence trip = loop.body;
  trip.insert(trip.end(), loop.condition.begin(), loop.condition.end());
  Sequence launches;
  if (!is_short(trip) || !append_guarded(trip, {loop.predicate}, true, context, launches)) return;
  Sequence merged = launches;
  merge_launches(merged, context);
  const int64_t trips = std::min(affordable_repeats(merged), kMaxGuardedTrips);
  if (trips < 2) return;
  loop.body = std::move(launches);
  loop.guarded_trips = trips;
}

}  // namespace jaxe::codegen
