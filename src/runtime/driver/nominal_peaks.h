// What an Intel GPU's data sheet would promise, from its driver's answers.
#pragma once

#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

struct NominalPeak {
  const char* name;        // of the device's attribute
  int64_t ops_per_second;  // a multiply-add is two
};

// Only for the types whose rate is known, and so none for other devices.
inline std::vector<NominalPeak> nominal_peaks(const DeviceInfo& info) {
  const Target& target = info.target;
  if (info.vector_engines == 0 || info.clock_mhz == 0 || target.sub_group_sizes.empty()) return {};
  // An engine is as wide as the narrowest sub-group.
  const int64_t f32 =
      2 * info.vector_engines * target.sub_group_sizes.front() * info.clock_mhz * 1'000'000;
  const bool is_pvc = target.name == "pvc";
  const int64_t xmx = f32 * (is_pvc ? 16 : 8);
  std::vector<NominalPeak> peaks{{"peak_ops_f32", f32}};
  if (is_pvc) peaks.push_back({"peak_ops_f64", f32});
  if (target.features.has(Feature::kXmx))
    peaks.insert(peaks.end(),
                 {{"peak_ops_bf16", xmx}, {"peak_ops_f16", xmx}, {"peak_ops_s8", 2 * xmx}});
  if (target.features.has(Feature::kXmxTf32)) peaks.push_back({"peak_ops_tf32", xmx / 2});
  return peaks;
}

}  // namespace jaxe::driver
