// The self-test of direct kernel calls.
//
// No specification says how the CPU runtime passes arguments to a kernel's code. A wrong guess may
// crash or hang, so the child process jaxe-build makes the first call.
#pragma once

#include "runtime/driver/opencl/child_test.h"

namespace jaxe::driver::opencl {

inline ChildTest direct_call_test() { return {"--test-direct-calls", "direct calls"}; }

// The child's half, on a device that calls directly.
void test_direct_calls(Device& device);

}  // namespace jaxe::driver::opencl
