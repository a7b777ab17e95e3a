// The CPU's dot-product instructions, and their self-test. The compiler aborts on an intrinsic that
// it knows in another form, or does not enable for this processor.
#pragma once

#include "runtime/driver/opencl/child_test.h"

namespace jaxe::driver::opencl {

// Those that the processor has, and that pay on it.
Features cpu_features(int vector_bytes);

ChildTest feature_test(Feature feature);
// The child's half.
void test_feature(Device& device, Feature feature);

}  // namespace jaxe::driver::opencl
