#include "runtime/driver/opencl/context.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/driver/intel_gpus.h"

namespace jaxe::driver::opencl {

Context::Context(const Api& platform, Handle id)
    : api(platform),
      device(id),
      has_usm(api.usm_set_argument && has_extension("cl_intel_unified_shared_memory")),
      is_intel_gpu(number(kDeviceVendorId) == kIntelVendorId &&
                   (number(kDeviceType) & kDeviceTypeGpu)) {}

std::string Context::text(Query what) const {
  const auto answer = query_list<std::string>(api.get_device_info, device, what);
  return answer.substr(0, answer.find_last_not_of(' ') + 1);
}

// Answers are 4 or 8 bytes wide, and little-endian.
int64_t Context::number(Query what) const {
  int64_t answer = 0;
  return api.get_device_info(device, what, sizeof answer, &answer, nullptr) == 0 ? answer : 0;
}

bool Context::has_extension(const std::string& name) const {
  return concat(" ", text(kDeviceExtensions), " ").find(concat(" ", name, " ")) !=
         std::string::npos;
}

DeviceInfo Context::describe(Target target) const {
  target.has_fp64 = number(kDeviceDoubleFpConfig) != 0;
  target.compute_units = static_cast<int>(number(kDeviceMaxComputeUnits));
  if (has_extension("cl_intel_subgroups")) {
    for (const size_t size :
         query_list<std::vector<size_t>>(api.get_device_info, device, kDeviceSubGroupSizes)) {
      target.sub_group_sizes.push_back(static_cast<int>(size));
    }
    std::sort(target.sub_group_sizes.begin(), target.sub_group_sizes.end());
  }
  target.max_work_group_size = number(kDeviceMaxWorkGroupSize);
  target.local_memory_bytes = number(kDeviceLocalMemorySize);
  target.max_argument_bytes = number(kDeviceMaxParameterSize);
  return {.name = text(kDeviceName),
          .vendor = text(kDeviceVendor),
          .driver_version = text(kDriverVersion),
          .memory_bytes = number(kDeviceGlobalMemorySize),
          .target = std::move(target)};
}

Handle Context::handle() const {
  const std::lock_guard lock(mutex_);
  if (handle_) return handle_;
  Status status = 0;
  handle_ = api.create_context(nullptr, 1, &device, nullptr, nullptr, &status);
  check(status, "create a context");
  return handle_;
}

Owned Context::create_queue() const {
  Status status = 0;
  Owned queue(api.create_queue(handle(), device, nullptr, &status), api.release_queue);
  check(status, "create a queue");
  return queue;
}

}  // namespace jaxe::driver::opencl
