#include "posed_gpu.h"

#include <cstdlib>
#include <limits>

#include "base/text.h"
#include "runtime/driver/intel_gpus.h"
#include "runtime/driver/opencl/api.h"

namespace stand_in {
namespace {

using namespace jaxe;
using namespace jaxe::driver::opencl;

constexpr uint64_t kCoarseAndFineBuffers = 0b11;

template <typename Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string extensions_of(const Target& gpu) {
  std::string list = gpu.sub_group_sizes.empty() ? "" : "cl_intel_subgroups";
  for (const FeatureInfo& each : kFeatures) {
    if (gpu.features.has(each.feature)) list += concat(' ', each.extension);
  }
  return list + '\0';
}

uint32_t pci_id_of(const Target& gpu) {
  for (uint32_t id = 0; id <= std::numeric_limits<uint16_t>::max(); ++id) {
    if (gpu.name == driver::intel_family(id)) return id;
  }
  return 0;
}

std::optional<std::string> intels_answer(const Target& gpu, uint32_t query) {
  const int64_t threads_in_core = gpu.resident_work_items / gpu.compute_units / kWorkItemsPerThread;
  // By which jaxe tells whether a thread can have more registers.
  const int64_t threads_in_engine = gpu.features.has(Feature::kLargeRegisters) ? 8 : 7;
  switch (query) {
    case kDeviceMaxComputeUnits:
      return bytes_of<uint32_t>(gpu.compute_units * threads_in_core / threads_in_engine);
    case kDeviceVendorId:
      return bytes_of(driver::kIntelVendorId);
    case kDevicePciId:
      return bytes_of(pci_id_of(gpu));
    case kDeviceEusPerSubSlice:
      return bytes_of<uint32_t>(threads_in_core / threads_in_engine);
    case kDeviceThreadsPerEu:
      return bytes_of<uint32_t>(threads_in_engine);
    case kDeviceSubGroupSizes: {
      std::string sizes;
      for (const size_t size : gpu.sub_group_sizes) sizes += bytes_of(size);
      return sizes;
    }
    default:
      return {};
  }
}

}  // namespace

const Target& posed_gpu() {
  static const auto* const posed = [] {
    const char* name = std::getenv("STAND_IN_TARGET");
    auto* gpu = new Target(emulated_gpu(name ? name : "generic"));
    if (const char* cores = std::getenv("STAND_IN_CORES"); cores && *cores) {
      gpu->resident_work_items = gpu->resident_work_items / gpu->compute_units * std::stoi(cores);
      gpu->compute_units = std::stoi(cores);
    }
    return gpu;
  }();
  return *posed;
}

std::optional<std::string> posed_answer(uint32_t query) {
  const Target& gpu = posed_gpu();
  if (!gpu.sub_group_sizes.empty()) {
    if (auto answer = intels_answer(gpu, query)) return answer;
  }
  switch (query) {
    case kDeviceSvmCapabilities:
      return bytes_of(kCoarseAndFineBuffers);
    case kDeviceExtensions:
      return extensions_of(gpu);
    case kDeviceMaxComputeUnits:
      return bytes_of<uint32_t>(gpu.compute_units);
    case kDeviceMaxWorkGroupSize:
      return bytes_of(gpu.max_work_group_size);
    case kDeviceLocalMemorySize:
      return bytes_of(gpu.local_memory_bytes);
    case kDeviceMaxParameterSize:
      return bytes_of(gpu.max_argument_bytes);
    default:
      return {};
  }
}

}  // namespace stand_in
