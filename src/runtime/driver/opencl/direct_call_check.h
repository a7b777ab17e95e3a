// The self-test of direct kernel calls.
//
// No specification says how the CPU runtime passes arguments to a kernel's code. A wrong guess may
// crash or hang, so the child process jaxe-build makes the first call.
#pragma once

#include <string>

#include "base/disk_cache.h"
#include "runtime/driver/driver.h"

namespace jaxe::driver::opencl {

// Follows the library on the command line of jaxe-build.
constexpr const char* kTestDirectCallsFlag = "--test-direct-calls";

// Why the plain functions that `builder` makes with `library` must not be called; empty if they
// may. What the child found is kept in the cache. That it could not try is not.
std::string find_direct_call_fault(Builder& builder, const std::string& library,
                                   const CachePlace& place);

// The child's half, on a device that calls directly.
void test_direct_calls(Device& device);

}  // namespace jaxe::driver::opencl
