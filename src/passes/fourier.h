// Discrete Fourier transforms of any length in n log n, as matrix products with small constants.
//
// Numbers are kept in planes: an array of rank three whose dimensions are the part (real, then
// imaginary if there is one), the position along the transform, and the independent transforms.
#pragma once

#include "passes/patterns.h"

namespace jaxe::passes {

struct Fourier {
  int64_t length = 0;  // an input that is shorter continues with zeros
  int sign = -1;       // of the exponent
  double factor = 1;
  int64_t output_count = 0;  // only the first outputs are computed
  int64_t output_parts = 2;  // one for the real part alone
};

Value fourier_transform(Value planes, const Fourier& transform);

// Complex or real numbers to planes, with the part as a new first dimension, and back.
Value to_planes(Value x);
Value from_planes(Value planes);

}  // namespace jaxe::passes
