// Generates the functions that compute one fusion.
#pragma once

#include <vector>

#include "base/target.h"
#include "hlo/module.h"
#include "kernel/ir.h"

namespace jaxe::emit {

// The functions' buffers are the fusion's operands, then its outputs, then the scratch arrays.
// Where bounds are checked, the first of those is a byte that a fault sets.
struct FusionKernel {
  std::vector<kernel::Function> launches;
  Dims scratch_sizes;
};

FusionKernel generate_kernel(const hlo::Instruction& fusion, const Target& target);

}  // namespace jaxe::emit
