// Finding the vendors' OpenCL libraries.
#pragma once

#include <string>
#include <vector>

#include "runtime/driver/opencl/cpu_device.h"

namespace jaxe::driver::opencl {

// Intel's CPU runtime, or an error that says what was tried and what to do.
std::shared_ptr<CpuPlatform> cpu_platform();

// The libraries that have registered with the system.
std::vector<std::string> installed_drivers();

}  // namespace jaxe::driver::opencl
