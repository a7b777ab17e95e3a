#include "base/target.h"

#include "base/error.h"

namespace jaxe {
namespace {

struct Gpu {
  const char* name;
  int compute_units;
  int threads_per_unit;
  bool has_fp64;
  int smallest_sub_group;  // 0 for none; the others are its doubles up to 32
  Features features;
  int max_work_group_size;
  int local_memory_kib;
  int max_argument_bytes;
};

using enum Feature;
constexpr Features kXeLp = Features::of({kLocalBlockIo, kSplitBarrier, kIntegerDot});
constexpr Features kXeLpg = kXeLp | Features::of({kLargeRegisters});
constexpr Features kXeHpg = kXeLpg | Features::of({kXmx});
constexpr Features kXeHpc = kXeHpg | Features::of({kXmxTf32, kBlock2d});
constexpr Features kEmulates = Features::of({kEmulatedFp64});

constexpr Gpu kGpus[] = {
    {"tgllp", 6, 112, false, 8, kXeLp | kEmulates, 512, 64, 2048},   // Iris Xe
    {"dg2", 32, 128, false, 8, kXeHpg | kEmulates, 1024, 64, 2048},  // Arc A770
    {"mtl", 8, 128, true, 8, kXeLpg, 1024, 64, 2048},                // Core Ultra 7 155H
    {"arl", 8, 128, true, 8, kXeHpg, 1024, 64, 2048},                // Core Ultra 7 255H
    {"lnl", 8, 64, true, 16, kXeHpc, 1024, 128, 2048},               // Core Ultra 7 258V
    {"ptl", 12, 80, true, 16, kXeHpc, 1024, 128, 2048},              // Core Ultra X7 358H
    {"bmg", 20, 64, true, 16, kXeHpc, 1024, 128, 2048},              // Arc B580
    {"pvc", 64, 64, true, 16, kXeHpc, 1024, 128, 2048},              // a tile of a Max 1550
    {"generic", 16, 64, false, 0, Features::of({kIntegerDot}), 256, 32, 1024},
};

}  // namespace

Target one_core_of(Target target) {
  target.compute_units = 1;
  if (!is_gpu(target)) return target;
  target.resident_work_items = target.max_work_group_size = kUsualGroupSize;
  // The functions of one kernel must agree on it, and XMX has no other.
  if (!target.sub_group_sizes.empty()) target.sub_group_sizes.resize(1);
  return target;
}

std::vector<std::string> gpu_names() {
  std::vector<std::string> names;
  for (const Gpu& gpu : kGpus) names.emplace_back(gpu.name);
  return names;
}

Target gpu_target(const std::string& name) {
  Target target;
  target.name = name;
  target.schedule = Target::Schedule::kGpu;
  target.host_can_access_memory = false;
  return target;
}

Target emulated_gpu(const std::string& name) {
  for (const Gpu& gpu : kGpus) {
    if (name != gpu.name) continue;
    Target device = gpu_target(name);
    device.has_fp64 = gpu.has_fp64;
    device.compute_units = gpu.compute_units;
    device.resident_work_items = kWorkItemsPerThread * gpu.compute_units * gpu.threads_per_unit;
    device.features = gpu.features;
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
