// One OpenCL device, its answers and its context. Lives as long as the process.
#pragma once

#include <mutex>

#include "runtime/driver/driver.h"
#include "runtime/driver/opencl/api.h"

namespace jaxe::driver::opencl {

class Context {
 public:
  Context(const Api& platform, Handle id);

  // Empty and zero where the driver has no answer.
  std::string text(Query what) const;
  int64_t number(Query what) const;
  bool has_extension(const std::string& name) const;
  // With `target` given the abilities and limits that every kind of device reports.
  DeviceInfo describe(Target target) const;

  // Is made at its first use, so that a device that is only listed costs nothing.
  Handle handle() const;
  NativeDevice native() const { return {api.platform, device, handle()}; }
  Owned create_queue() const;

  const Api& api;
  Handle device;
  const bool has_usm;  // Intel's unified memory; without it we use shared virtual memory
  const bool is_intel_gpu;

 private:
  mutable std::mutex mutex_;
  mutable Handle handle_ = nullptr;
};

}  // namespace jaxe::driver::opencl
