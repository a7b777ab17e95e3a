#include "plugin/pjrt/timeline.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/wire.h"

namespace jaxe::pjrt {
namespace {

using runtime::Activity;
using runtime::Clock;
using std::chrono::nanoseconds;

// Field numbers of the profiler's messages. Most start with an id and a name.
enum CommonField { kId = 1, kName = 2 };
enum SpaceField { kPlanes = 1 };
enum PlaneField { kLines = 3, kEventMetadata = 4, kStatMetadata = 5 };
enum LineField { kStartNanoseconds = 3, kEvents = 4 };
enum EventField { kOffsetPicoseconds = 2, kDurationPicoseconds = 3, kStats = 4 };
enum StatField { kInteger = 4, kReference = 7 };
enum MapEntryField { kKey = 1, kValue = 2 };

// XProf takes a line whose name starts with "Stream" for one of kernels.
enum Line { kProgramLine, kKernelLine, kTransferLine, kExchangeLine };
constexpr std::string_view kLineNames[] = {"Programs", "Stream #0", "Transfers",
                                           "Stream #1 (collectives)"};

Line line_of(const Activity& activity) {
  if (activity.kind == Activity::Kind::kProgram) return kProgramLine;
  if (activity.overlaps_kernels) return kExchangeLine;
  return activity.kind == Activity::Kind::kTransfer ? kTransferLine : kKernelLine;
}

int64_t picoseconds(Clock::duration time) { return 1000 * nanoseconds(time).count(); }

// Texts that events refer to by number.
class Names {
 public:
  int64_t id_of(const std::string& name) {
    return ids_.try_emplace(name, std::ssize(ids_) + 1).first->second;
  }

  void write(int field, wire::Writer& plane) const {
    for (const auto& [name, id] : ids_) {
      const wire::Writer metadata = wire::Writer().integer(kId, id).bytes(kName, name);
      plane.message(field, wire::Writer().integer(kKey, id).message(kValue, metadata));
    }
  }

 private:
  std::map<std::string, int64_t> ids_;
};

class Plane {
 public:
  void add(const Activity& activity, Clock::duration offset, Clock::duration duration) {
    const auto [known, is_new] = common_fields_.try_emplace(&activity);
    if (is_new) known->second = describe(activity);
    wire::Writer event = known->second;
    event.explicit_integer(kOffsetPicoseconds, picoseconds(offset))
        .integer(kDurationPicoseconds, picoseconds(duration));
    events_[line_of(activity)].message(kEvents, event);
  }

  // Viewers show a plane as an accelerator's only under this name.
  wire::Writer finish(int device, int64_t start_nanoseconds) const {
    wire::Writer plane;
    plane.integer(kId, device).bytes(kName, concat("/device:GPU:", device));
    for (const auto& [line, events] : events_) {
      plane.message(kLines, wire::Writer()
                                .integer(kId, line + 1)
                                .bytes(kName, kLineNames[line])
                                .integer(kStartNanoseconds, start_nanoseconds)
                                .encoded(events.data()));
    }
    event_names_.write(kEventMetadata, plane);
    stat_names_.write(kStatMetadata, plane);
    return plane;
  }

 private:
  wire::Writer describe(const Activity& activity) {
    wire::Writer event;
    event.integer(kId, event_names_.id_of(activity.label.empty() ? activity.name : activity.label));
    const auto number = [&](const std::string& key, int field, int64_t value) {
      if (value == 0) return;
      event.message(kStats,
                    wire::Writer().integer(kId, stat_names_.id_of(key)).integer(field, value));
    };
    const auto text = [&](const std::string& key, const std::string& value) {
      if (!value.empty()) number(key, kReference, stat_names_.id_of(value));
    };
    number("bytes_accessed", kInteger, activity.bytes);
    if (line_of(activity) == kProgramLine || line_of(activity) == kTransferLine) return event;
    number("flops", kInteger, activity.flops);
    text("hlo_module", activity.program);
    text("kernel", activity.name);
    text("tf_op", activity.label + ":");  // for the op statistics of XProf
    text("source", activity.source);
    return event;
  }

  std::map<Line, wire::Writer> events_;
  std::map<const Activity*, wire::Writer> common_fields_;
  Names event_names_;
  Names stat_names_;
};

}  // namespace

std::string timeline_of(const runtime::Recording& recording) {
  Clock::time_point start = Clock::now();
  for (const auto& call : recording.calls) start = std::min(start, call.interval.start);
  // The host's events are stamped with the time of day.
  const auto start_of_day = std::chrono::system_clock::now() - (Clock::now() - start);

  std::map<int, Plane> planes;
  for (const auto& [index, interval] : recording.calls) {
    const Activity& activity = recording.activities[index];
    planes[activity.device_id].add(activity, interval.start - start, interval.end - interval.start);
  }
  wire::Writer space;
  for (const auto& [device, plane] : planes) {
    space.message(kPlanes,
                  plane.finish(device, nanoseconds(start_of_day.time_since_epoch()).count()));
  }
  return space.data();
}

}  // namespace jaxe::pjrt
