// What the compiler knows about a device. It is plain data, so compiling needs no device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/features.h"

namespace jaxe {

struct Target {
  enum class Schedule : uint8_t { kCpu, kGpu };

  std::string name = "cpu";
  Schedule schedule = Schedule::kCpu;
  bool has_fp64 = true;
  bool host_can_access_memory = true;
  int compute_units = 1;  // a CPU's cores, or those parts of a GPU that each have a local memory

  // For the CPU schedule.
  int vector_bytes = 32;
  int vector_registers = 16;
  int64_t l1_cache_bytes = int64_t{32} << 10;
  int64_t l2_cache_bytes = int64_t{512} << 10;

  // For the GPU schedule.
  int64_t resident_work_items = 0;  // about as many as fill the device
  Features features;
  bool has_global_atomics = true;  // on every array that the program is given or returns

  // Limits.
  std::vector<int> sub_group_sizes;                 // ascending; empty without cl_intel_subgroups
  int64_t max_work_items = (int64_t{1} << 31) - 1;  // of one launch
  int64_t max_work_group_size = 256;
  int64_t local_memory_bytes = int64_t{32} << 10;
  int64_t max_argument_bytes = 1024;

  bool operator==(const Target&) const = default;
};

inline bool is_gpu(const Target& target) { return target.schedule == Target::Schedule::kGpu; }
inline bool computes_fp64(const Target& target) {
  return target.has_fp64 || target.features.has(Feature::kEmulatedFp64);
}
// How many times the work of float32 an emulated float64 op is taken to be.
constexpr double kFp64EmulationCost = 100;
// Of one kernel. Each is a pointer.
inline int64_t max_arguments(const Target& target) { return target.max_argument_bytes / 8; }

// Of a GPU's hardware thread, at the width that most kernels get.
constexpr int64_t kWorkItemsPerThread = 16;
// Of a GPU's kernels, unless they ask for another. Only those of one size can share a while kernel.
constexpr int64_t kUsualGroupSize = 256;

// One core of a CPU, or as much of a GPU as runs one work-group of the usual size.
Target one_core_of(Target target);

// The GPUs whose description the CPU device can take on.
std::vector<std::string> gpu_names();
// The description of the GPU called `name`, for the CPU device.
Target emulated_gpu(const std::string& name);
// What all GPUs have in common. A driver fills in the rest.
Target gpu_target(const std::string& name);

}  // namespace jaxe
