// What jaxe.profile needs: a recording, and the limits of the device.

#include "plugin/bindings/export.h"
#include "runtime/core/profiler.h"
#include "runtime/core/roofline.h"

namespace jaxe::bindings {

using runtime::Activity;
using runtime::Device;
using runtime::Profiler;

using ActivityVisitor = void (*)(Device* device, const char* name, const char* label,
                                 const char* source, int64_t calls, double seconds, int64_t flops,
                                 int64_t bytes, double relative_peak);

JAXE_BINDING Profiler* jaxe_private_start_recording() { return new Profiler(0); }

JAXE_BINDING void jaxe_private_stop_recording(Profiler* profiler, ActivityVisitor visit) {
  const runtime::Recording recording = std::unique_ptr<Profiler>(profiler)->take();
  for (const Activity& each : recording.activities) {
    if (each.kind == Activity::Kind::kProgram) continue;
    const std::string name = each.overlaps_kernels ? each.name + " (overlapped)" : each.name;
    visit(each.device, name.c_str(), each.label.c_str(), each.source.c_str(), each.calls,
          std::chrono::duration<double>(each.time).count(), each.flops, each.bytes,
          each.relative_peak);
  }
}

JAXE_BINDING const char* jaxe_private_measure_peak_flops(Device* device, double* rate) {
  return message_of([&] { *rate = runtime::measure_peak_flops(*device); });
}

JAXE_BINDING const char* jaxe_private_measure_bandwidth(Device* device, int64_t bytes,
                                                        double* rate) {
  return message_of([&] { *rate = runtime::measure_bandwidth(*device, bytes); });
}

}  // namespace jaxe::bindings
