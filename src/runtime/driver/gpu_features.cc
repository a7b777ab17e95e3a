#include "runtime/driver/gpu_features.h"

#include "base/text.h"

namespace jaxe::driver {

Features features_in(std::string_view extensions) {
  const std::string list = concat(" ", extensions, " ");
  Features features;
  for (const FeatureInfo& each : kFeatures) {
    if (!each.extension.empty() && list.find(concat(" ", each.extension, " ")) != list.npos)
      features.add(each.feature);
  }
  return features;
}

}  // namespace jaxe::driver
