// GPUs through OpenCL: Intel's with unified shared memory, others with shared virtual memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver::opencl {

// The GPUs of a vendor's library, or an error that says why there is none. With `any_type` its
// other devices count as GPUs too.
std::vector<std::shared_ptr<Device>> find_gpus(const std::string& library, bool any_type);

}  // namespace jaxe::driver::opencl
