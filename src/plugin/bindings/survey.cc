// What `python -m jaxe doctor` says about drivers and devices.

#include "plugin/bindings/export.h"
#include "runtime/driver/discovery.h"

namespace jaxe::bindings {
namespace {

std::string names_of(Features features) {
  std::vector<std::string_view> names;
  for (const FeatureInfo& each : kFeatures) {
    if (features.has(each.feature)) names.push_back(each.name);
  }
  return names.empty() ? "none" : join(names, ", ");
}

std::string describe(const driver::Offer& offer) {
  const driver::DeviceInfo& info = offer.device->info();
  const Target& target = info.target;
  const char* kind = info.is_integrated ? "integrated GPU" : "discrete GPU";
  return concat(
      name_of(offer.place.backend), ":", offer.place.number,
      offer.place.tile ? concat(".", *offer.place.tile) : "", " ", info.name, "\n",
      info.is_cpu ? "CPU" : kind, " (", target.name, "), driver ", info.driver_version, ", ",
      info.memory_bytes >> 20, " MiB, ", target.compute_units, " cores\n", "float64: ",
      target.has_fp64                               ? "yes"
      : target.features.has(Feature::kEmulatedFp64) ? "emulated"
                                                    : "no",
      ", sub-groups: ", target.sub_group_sizes.empty() ? "none" : join(target.sub_group_sizes, " "),
      ", groups up to ", target.max_work_group_size, ", ", target.local_memory_bytes >> 10,
      " KiB of local memory", is_gpu(target) ? "\nfeatures: " + names_of(target.features) : "",
      offer.remark.empty() ? "" : "\n", offer.remark);
}

}  // namespace

// Reports each device's description, or why a driver has none.
JAXE_BINDING const char* jaxe_private_survey(void (*report)(const char* driver, bool is_device,
                                                            const char* text)) {
  return message_of([&] {
    for (const driver::Finding& finding : driver::survey(Settings::from_environment())) {
      if (finding.offers.empty()) report(finding.driver.c_str(), false, finding.problem.c_str());
      for (const driver::Offer& offer : finding.offers) {
        report(finding.driver.c_str(), true, describe(offer).c_str());
      }
    }
  });
}

}  // namespace jaxe::bindings
