// Choices about code generation that are the user's or the plugin's, and not the device's.
#pragma once

#include <functional>
#include <vector>

namespace jaxe::codegen {

namespace gpu {
struct MatmulConfig;
}

class Tuner;

struct CodegenOptions {
  bool shares_kernels_between_sizes = false;  // see compiler/codegen/dynamic/dynamic_shape_kernel.h

  // For finding faults.
  bool fuses = true;
  bool checks_bounds = false;
  // CPU matmuls take the steps of the bf16 and VNNI instructions, in plain arithmetic.
  bool emulates_dots = false;

  Tuner* tuner = nullptr;  // without one, every kernel is its default variant

  // Is given a GPU matmul's candidates, of which the first is then emitted.
  std::function<void(std::vector<gpu::MatmulConfig>&)> edit_matmul_configs;
};

}  // namespace jaxe::codegen
