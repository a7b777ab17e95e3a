// Discrete Fourier transforms of any length in n log n, as a few passes of short ones.
#pragma once

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

struct Fourier {
  int64_t length = 0;        // an input that is shorter continues with zeros
  bool is_inverse = false;   // and then divided by the length
  int64_t output_count = 0;  // only the first outputs are wanted
  bool ends_real = false;    // only their real parts are
};

// Along the middle dimension of a complex array of rank three.
Value fourier_transform(Value x, const Fourier& transform);

}  // namespace jaxe::passes
