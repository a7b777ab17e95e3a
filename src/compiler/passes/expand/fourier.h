// Discrete Fourier transforms of any length in n log n, as a few passes of short ones.
#pragma once

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

// A transform along the middle dimension of an array of rank three.
using Transform = std::function<Value(Value x, FftType type, int64_t length)>;

Value fourier_transform(Value x, FftType type, int64_t length);

// The result of an FFT op, from one such transform for each of its dimensions.
Value by_dimension(const Instruction& fft, const Transform& transform);

}  // namespace jaxe::passes
