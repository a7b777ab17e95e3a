// The profiler extension, through which jax.profiler.trace records the devices.

#include <algorithm>
#include <optional>

#include "base/log.h"
#include "plugin/pjrt/api.h"
#include "plugin/pjrt/timeline.h"

namespace jaxe::pjrt {
namespace {

// About 100 MB of trace, and as much as the viewers can show.
constexpr size_t kMaxCalls = 1'000'000;

struct Profiler {
  void stop() {
    if (!profiler) return;
    const runtime::Recording recording = profiler->take();
    profiler.reset();
    timeline = timeline_of(recording);
    if (recording.dropped_calls == 0) return;
    log_line(LogLevel::kWarning, concat("jaxe: the trace holds the first ", kMaxCalls,
                                        " device events, and lacks ", recording.dropped_calls));
  }

  std::optional<runtime::Profiler> profiler;
  std::string timeline;
};

// Unlike PJRT's, these argument structs have no list of extensions.
struct CreateArgs {
  size_t struct_size;
  Text options;
  Profiler* profiler;
};

struct ProfilerArgs {
  size_t struct_size;
  Profiler* self;
};

struct CollectArgs {
  size_t struct_size;
  Profiler* self;
  char* buffer;  // the caller's, or null for ours
  size_t size;
};

// jaxlib 0.10 accepts this size alone.
struct ProfilerApi {
  Header header{sizeof(ProfilerApi)};
  std::array<Entry, 8> entries;
};

struct ProfilerExtension {
  Extension header{sizeof(ProfilerExtension), ExtensionType::kProfiler, nullptr};
  const ProfilerApi* api;
  int64_t trace_context = 0;
};

}  // namespace

void define_profiler_entries(Api& api) {
  static const ProfilerApi functions{
      .entries = {api.slot("Error_Destroy"), api.slot("Error_Message"), api.slot("Error_GetCode"),
                  entry([](CreateArgs& args) { args.profiler = new Profiler; }),
                  entry([](ProfilerArgs& args) { delete args.self; }),
                  entry([](ProfilerArgs& args) { args.self->profiler.emplace(kMaxCalls); }),
                  entry([](ProfilerArgs& args) { args.self->stop(); }),
                  entry([](CollectArgs& args) {
                    std::string& timeline = args.self->timeline;
                    if (args.buffer) std::copy(timeline.begin(), timeline.end(), args.buffer);
                    if (!args.buffer) args.buffer = timeline.data();
                    args.size = timeline.size();
                  })}};
  static ProfilerExtension extension{.api = &functions};
  api.add(extension.header);
}

}  // namespace jaxe::pjrt
