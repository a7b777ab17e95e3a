// Generates the functions that compute one fusion.
#pragma once

#include <string>
#include <vector>

#include "base/target.h"
#include "compiler/codegen/options.h"
#include "compiler/hlo/module.h"
#include "compiler/kernel/ir.h"

namespace jaxe::codegen {

// The functions' buffers are the fusion's operands, its outputs, the scratch arrays and the
// constants. Where bounds are checked, the first scratch array is a byte that a fault sets.
struct FusionKernel {
  std::vector<kernel::Function> launches;
  Dims scratch_sizes;
  std::vector<std::string> constants;
  int variant_count = 1;
};

FusionKernel generate_kernel(const hlo::Instruction& fusion, const Target& target,
                             const CodegenOptions& options = {}, int variant = 0);

}  // namespace jaxe::codegen
