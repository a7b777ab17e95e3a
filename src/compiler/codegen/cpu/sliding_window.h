// Neighbouring results of a thin convolution read mostly the same inputs. With the window's taps
// along their dimension unrolled, each input is loaded, padded and converted once for all of them.
#pragma once

#include <optional>
#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::codegen::cpu {

struct SlidingWindow {
  struct Product {
    int64_t neighbour;
    int64_t tap;
  };

  // For neighbours along this dimension of the result. Nothing if they share no inputs.
  static std::optional<SlidingWindow> of(const hlo::Instruction& hero, size_t dim);

  // By input, so that each needs a register only briefly. Each neighbour's taps ascend.
  std::vector<Product> products(int64_t neighbours) const;

  size_t reduced_dim;
  hlo::WindowDim window;
};

}  // namespace jaxe::codegen::cpu
