// Choices about code generation that are the user's or the plugin's, and not the device's.
#pragma once

#include <functional>
#include <vector>

namespace jaxe::codegen {

namespace gpu {
struct MatmulConfig;
}

struct CodegenOptions {
  bool shares_kernels_between_sizes = false;  // see compiler/codegen/dynamic/dynamic_shape_kernel.h

  // For finding faults.
  bool fuses = true;
  bool checks_bounds = false;

  // Picks among a GPU matmul's candidates, in place of the first.
  std::function<size_t(const std::vector<gpu::MatmulConfig>&)> choose_matmul;
};

}  // namespace jaxe::codegen
