// A feature of a device is not trusted until kernels that use it have given the right values there.
#pragma once

#include "base/features.h"
#include "program/program.h"
#include "runtime/core/device.h"

namespace jaxe::pjrt {

// Those of the program's features that the device gets wrong or lacks. The first program to use a
// feature runs its check, which logs a failure.
Features faulty_features_in(const program::Program& program, runtime::Device& device);
// The device's target, less the features that have failed so far.
Target trusted_target(runtime::Device& device);

}  // namespace jaxe::pjrt
