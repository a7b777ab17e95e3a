// Choices about code generation that are the user's or the plugin's, and not the device's.
#pragma once

namespace jaxe::codegen {

struct CodegenOptions {
  bool shares_kernels_between_sizes = false;  // see compiler/codegen/dynamic/dynamic_shape_kernel.h

  // For finding faults.
  bool fuses = true;
  bool checks_bounds = false;
};

}  // namespace jaxe::codegen
