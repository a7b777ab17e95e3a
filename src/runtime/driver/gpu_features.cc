#include "runtime/driver/gpu_features.h"

#include "base/text.h"

namespace jaxe::driver {
namespace {

// So it has been since pvc.
bool has_sub_groups_from_16(const Target& target) {
  return !target.sub_group_sizes.empty() && target.sub_group_sizes.front() == 16;
}

}  // namespace

Features features_in(std::string_view extensions) {
  const std::string list = concat(" ", extensions, " ");
  Features features;
  for (const FeatureInfo& each : kFeatures) {
    if (!each.extension.empty() && list.find(concat(" ", each.extension, " ")) != list.npos)
      features.add(each.feature);
  }
  return features;
}

bool is_known_for_xmx(const Target& target) {
  return target.name == "dg2" || has_sub_groups_from_16(target);
}

bool is_known_for_large_registers(const Target& target) {
  return target.name == "dg2" || target.name == "mtl" || has_sub_groups_from_16(target);
}

}  // namespace jaxe::driver
