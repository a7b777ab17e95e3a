#include "runtime/recorder.h"

#include <mutex>
#include <utility>

namespace jaxe::runtime {
namespace {

struct LiveRecorders {
  std::mutex mutex;  // also guards their contents
  std::vector<Recorder*> all;
};

LiveRecorders& live_recorders() {
  static auto* const recorders = new LiveRecorders;
  return *recorders;
}

Activity describe(Device& device, const program::Program& program, const program::Thunk* thunk) {
  Activity activity{.device = &device, .program = program.name};
  if (!thunk) return activity;
  activity.label = thunk->label;
  activity.source = thunk->source;
  if (const auto* launch = std::get_if<program::KernelThunk>(&thunk->action)) {
    activity.kind = Activity::Kind::kKernel;
    activity.name = program.kernels[launch->kernel].name;
    activity.flops = launch->flops;
    activity.bytes = launch->bytes_accessed;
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
  }
  return activity;
}

}  // namespace

std::atomic<int> Recorder::live_count_ = 0;

Recorder::Recorder(size_t most_calls) : most_calls_(most_calls) {
  const std::lock_guard lock(live_recorders().mutex);
  live_recorders().all.push_back(this);
  ++live_count_;
}

Recorder::~Recorder() {
  const std::lock_guard lock(live_recorders().mutex);
  std::erase(live_recorders().all, this);
  --live_count_;
}

Recording Recorder::take() {
  const std::lock_guard lock(live_recorders().mutex);
  known_.clear();
  return std::exchange(recording_, {});
}

void Recorder::report(Device& device, const std::shared_ptr<const program::Program>& program,
                      const program::Thunk* thunk, Interval interval) {
  const void* const key = thunk ? static_cast<const void*>(thunk) : program.get();
  const std::lock_guard lock(live_recorders().mutex);
  for (Recorder* recorder : live_recorders().all) {
    Recording& recording = recorder->recording_;
    Known& known = recorder->known_[&device][key];
    if (!known.program) {
      known = {program, recording.activities.size()};
      recording.activities.push_back(describe(device, *program, thunk));
    }
    Activity& activity = recording.activities[known.activity];
    ++activity.calls;
    activity.time += interval.end - interval.start;
    if (recording.calls.size() < recorder->most_calls_) {
      recording.calls.push_back({known.activity, interval});
    } else {
      ++recording.dropped_calls;
    }
  }
}

}  // namespace jaxe::runtime
