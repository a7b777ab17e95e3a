#include "runtime/core/profiler.h"

#include <mutex>
#include <utility>

#include "program/inspect.h"
#include "runtime/core/device.h"

namespace jaxe::runtime {
namespace {

struct LiveProfilers {
  std::mutex mutex;  // also guards their contents
  std::vector<Profiler*> all;
};

LiveProfilers& live_profilers() {
  static auto* const profilers = new LiveProfilers;
  return *profilers;
}

// The flops that are sure to be done.
int64_t least_flops(const program::Sequence& thunks) {
  int64_t flops = 0;
  for (const program::Thunk& thunk : thunks) {
    if (const auto* launch = std::get_if<program::KernelThunk>(&thunk.action))
      flops += launch->flops;
    if (const auto* loop = std::get_if<program::WhileThunk>(&thunk.action))
      flops += loop->trip_count.value_or(0) * least_flops(loop->body);
  }
  return flops;
}

// Each array outside the shares counts once at most, since the rest stays in the cache.
int64_t shared_bytes(const program::WhileThunk& loop) {
  std::map<std::pair<int32_t, int64_t>, int64_t> touched;
  program::for_each_thunk(loop.body, [&](const program::Thunk& thunk) {
    const auto* launch = std::get_if<program::KernelThunk>(&thunk.action);
    if (launch == nullptr) return;
    for (const program::Slice& slice : launch->arguments) {
      if (loop.shares->holds(slice)) continue;
      int64_t& bytes = touched[{slice.slot, slice.offset}];
      bytes = std::max(bytes,
                       std::min(slice.size, launch->bytes_accessed * loop.trip_count.value_or(1)));
    }
  });
  int64_t total = 0;
  for (const auto& [place, bytes] : touched) total += bytes;
  return total;
}

Activity describe(const program::Program& program, const program::Thunk* thunk) {
  Activity activity{.program = program.name, .name = program.name};
  if (!thunk) return activity;
  activity.label = thunk->label;
  activity.source = thunk->source;
  if (const auto* launch = std::get_if<program::KernelThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kKernel;
    activity.name = program.kernels[launch->kernel].name;
    activity.flops = launch->flops;
    activity.relative_peak = program.kernels[launch->kernel].attributes.relative_peak;
    activity.bytes = launch->bytes_accessed;
  } else if (const auto* loop = std::get_if<program::WhileThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kKernel;
    activity.name = "parallel";
    activity.flops = least_flops(loop->body) * loop->trip_count.value_or(1);
    activity.bytes = shared_bytes(*loop);
  } else if (const auto* copy = std::get_if<program::CopyThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kCopy;
    activity.name = "copy";
    activity.bytes = 2 * copy->source.size;
  } else if (const auto* call = std::get_if<program::CustomCallThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kCustomCall;
    activity.name = call->target;
    for (const auto* buffers : {&call->operands, &call->results}) {
      for (const program::Buffer& buffer : *buffers) activity.bytes += buffer.slice.size;
    }
  } else if (const auto* exchange = std::get_if<program::ExchangeThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kExchange;
    activity.name = exchange->name;
    activity.bytes = program::received_bytes(*exchange);
    activity.overlaps_kernels = exchange->ends_later;
  } else if (const auto* end = std::get_if<program::EndThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kWait;
    activity.name = "wait for " + end->name;
  }
  return activity;
}

}  // namespace

bool is_activity(const program::Thunk& thunk) {
  return std::holds_alternative<program::KernelThunk>(thunk.action) ||
         std::holds_alternative<program::CopyThunk>(thunk.action) ||
         std::holds_alternative<program::ExchangeThunk>(thunk.action) ||
         std::holds_alternative<program::EndThunk>(thunk.action) ||
         std::holds_alternative<program::CustomCallThunk>(thunk.action);
}

std::atomic<int> Profiler::live_count_ = 0;

Profiler::Profiler(size_t max_calls) : max_calls_(max_calls) {
  const std::lock_guard lock(live_profilers().mutex);
  live_profilers().all.push_back(this);
  ++live_count_;
}

Profiler::~Profiler() {
  const std::lock_guard lock(live_profilers().mutex);
  std::erase(live_profilers().all, this);
  --live_count_;
}

Recording Profiler::take() {
  const std::lock_guard lock(live_profilers().mutex);
  known_.clear();
  return std::exchange(recording_, {});
}

template <typename Describe>
void Profiler::report(const Key& key, const std::shared_ptr<const void>& owner, Interval interval,
                      Describe describe) {
  const std::lock_guard lock(live_profilers().mutex);
  for (Profiler* profiler : live_profilers().all) {
    Recording& recording = profiler->recording_;
    const auto [entry, is_new] = profiler->known_.try_emplace(key);
    Known& known = entry->second;
    if (is_new) {
      known = {recording.activities.size(), owner};
      Activity& added = recording.activities.emplace_back(describe());
      added.device = std::get<Device*>(key);
      added.device_id = added.device->id();
    }
    Activity& activity = recording.activities[known.activity];
    ++activity.calls;
    activity.time += interval.end - interval.start;
    if (recording.calls.size() < profiler->max_calls_) {
      recording.calls.push_back({known.activity, interval});
    } else {
      ++recording.dropped_calls;
    }
  }
}

void Profiler::report(Device& device, const std::shared_ptr<const program::Program>& program,
                      const program::Thunk* thunk, Interval interval) {
  const void* const subject = thunk ? static_cast<const void*>(thunk) : program.get();
  report({&device, subject, 0}, program, interval, [&] { return describe(*program, thunk); });
}

Profiler::Transfer::Transfer(Device& device, const char* direction, int64_t bytes)
    : device_(device), direction_(direction), bytes_(bytes) {
  if (any_is_live()) start_ = Clock::now();
}

Profiler::Transfer::~Transfer() {
  if (!start_) return;
  report({&device_, direction_, bytes_}, nullptr, {*start_, Clock::now()}, [this] {
    return Activity{.kind = Activity::Kind::kTransfer, .name = direction_, .bytes = bytes_};
  });
}

}  // namespace jaxe::runtime
