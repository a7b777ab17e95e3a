// Intel's OpenCL CPU runtime as a device.
#pragma once

#include <memory>
#include <string>

#include "base/disk_cache.h"
#include "runtime/driver/driver.h"

namespace jaxe::driver::opencl {

struct CpuOptions {
  int number = 0;  // tells the devices apart
  bool shareable_memory = false;
  // Off, every kernel goes through an OpenCL queue.
  bool direct_calls = true;
  // Child processes help with large batches of kernels.
  bool parallel_builds = true;
  CachePlace cache;  // for what its self-tests find
};

// Must outlive its devices, and all that they make.
class CpuPlatform {
 public:
  virtual ~CpuPlatform() = default;
  // Each device has memory of its own. They share the cores and their kernels.
  virtual std::shared_ptr<Device> open_device(const CpuOptions& options) = 0;
  // Why kernels must go through a queue; empty if they need not. It is found out once.
  virtual std::string direct_call_fault(const CachePlace& place) = 0;
};

std::shared_ptr<CpuPlatform> open_cpu_platform(const std::string& library);

}  // namespace jaxe::driver::opencl
