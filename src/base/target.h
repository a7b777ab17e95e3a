// What the compiler knows about a device. It is plain data, so compiling needs no device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace jaxe {

struct Target {
  enum class Schedule : uint8_t { kCpu, kGpu };

  std::string name = "cpu";
  Schedule schedule = Schedule::kCpu;
  bool has_fp64 = true;
  bool host_can_access_memory = true;
  int compute_units = 1;

  // For the CPU schedule.
  int vector_bytes = 32;
  int vector_registers = 16;
  int64_t l1_cache_bytes = int64_t{32} << 10;
  int64_t l2_cache_bytes = int64_t{512} << 10;

  // Limits.
  std::vector<int> sub_group_sizes;
  int64_t max_work_group_size = 256;
  int64_t local_memory_bytes = int64_t{32} << 10;
  int64_t max_argument_bytes = 1024;

  bool operator==(const Target&) const = default;
};

// The GPUs whose description the CPU device can take on.
std::vector<std::string> gpu_names();
// `device` with the abilities and limits of the GPU called `name`.
Target posing_as_gpu(Target device, const std::string& name);

}  // namespace jaxe
