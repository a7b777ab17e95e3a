// Generates the function that computes one fusion.
#pragma once

#include <string>

#include "base/target.h"
#include "hlo/module.h"

namespace jaxe::emit {

// The function's buffers are the fusion's operands, then its outputs, then the scratch arrays.
struct FusionKernel {
  std::string text;  // as kernel::print_function gives it
  Dims scratch_sizes;
  int64_t most_tasks = 1;
  double cycles = 0;  // a rough estimate, on one core
  int64_t flops = 0;
};

FusionKernel generate_kernel(const hlo::Instruction& fusion, const Target& target);

}  // namespace jaxe::emit
