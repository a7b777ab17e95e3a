#include "base/target.h"

#include "base/error.h"

namespace jaxe {
namespace {

struct Gpu {
  const char* name;
  bool has_fp64;
  int smallest_sub_group;  // 0 for none; the others are its doubles up to 32
  int max_work_group_size;
  int local_memory_kib;
  int max_argument_bytes;
};

constexpr Gpu kGpus[] = {
    {"tgllp", false, 8, 512, 64, 2048}, {"dg2", false, 8, 1024, 64, 2048},
    {"mtl", true, 8, 1024, 64, 2048},   {"bmg", true, 16, 1024, 128, 2048},
    {"pvc", true, 16, 1024, 128, 2048}, {"generic", false, 0, 256, 32, 1024},
};

}  // namespace

std::vector<std::string> gpu_names() {
  std::vector<std::string> names;
  for (const Gpu& gpu : kGpus) names.emplace_back(gpu.name);
  return names;
}

Target posing_as_gpu(Target device, const std::string& name) {
  for (const Gpu& gpu : kGpus) {
    if (name != gpu.name) continue;
    device.name = name;
    device.has_fp64 = gpu.has_fp64;
    device.host_can_access_memory = false;
    device.sub_group_sizes.clear();
    for (int size = gpu.smallest_sub_group; size > 0 && size <= 32; size *= 2) {
      device.sub_group_sizes.push_back(size);
    }
    device.max_work_group_size = gpu.max_work_group_size;
    device.local_memory_bytes = int64_t{gpu.local_memory_kib} << 10;
    device.max_argument_bytes = gpu.max_argument_bytes;
    return device;
  }
  invalid("no GPU is called ", name);
}

}  // namespace jaxe
