#include "runtime/driver/level_zero/features.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "runtime/driver/gpu_features.h"

namespace jaxe::driver::level_zero {
namespace {

// A driver or a layer that refuses the extension gives no answer, like one that ignores it.
void ask(const Context& context, void* extension) {
  ModuleProperties properties{};
  properties.header.next = extension;
  context.api.get_module_properties(context.device, &properties);
}

std::optional<uint32_t> dot_product_flags(const Context& context) {
  constexpr uint32_t kUnanswered = ~0U;
  DotProductProperties properties{.flags = kUnanswered};
  ask(context, &properties);
  return properties.flags == kUnanswered ? std::nullopt : std::optional(properties.flags);
}

std::optional<bool> has_large_registers(const Context& context) {
  std::array<uint32_t, 32> sizes{};
  RegisterFileProperties properties{.count = sizes.size(), .sizes = sizes.data()};
  ask(context, &properties);
  if (sizes[0] == 0) return std::nullopt;
  return std::find(sizes.begin(), sizes.end(), 256) != sizes.end();
}

}  // namespace

Features find_features(const Context& context, const Ocloc& ocloc, const Target& target) {
  const std::string extensions = ocloc.extensions(context.properties.device_id);
  const std::optional<uint32_t> flags = dot_product_flags(context);
  Features features = features_in(extensions);
  // An ocloc that is too old to answer has these built-ins, which kernels declare, and no others.
  if (extensions.empty()) features.add(Feature::kLocalBlockIo);
  // Drivers that do not know the flags know no integrated GPU with XMX, and no later card without.
  const bool is_xe_hp = is_xe_hp_or_later(context.properties.threads_per_eu);
  if (extensions.empty() && (flags || (is_xe_hp && !context.is_integrated())))
    features.add(Feature::kXmx);
  if (flags && !(*flags & DotProductProperties::kDpas))
    features = features.without(Features::of({Feature::kXmx, Feature::kXmxTf32}));
  if (flags && !(*flags & DotProductProperties::kDp4a))
    features = features.without(Features::of({Feature::kIntegerDot}));
  if (has_large_registers(context).value_or(is_xe_hp)) features.add(Feature::kLargeRegisters);
  // The old compilers inline every emulated op, and take many minutes over one matmul.
  if (!target.has_fp64 && !extensions.empty()) {
    features.add(Feature::kEmulatedFp64);
    // Before dg2, a build option is not enough. The compiler reads this once, at its first build,
    // and it changes only kernels with float64 for GPUs without.
    setenv("IGC_EnableDPEmulation", "1", 0);
  }
  return features;
}

}  // namespace jaxe::driver::level_zero
