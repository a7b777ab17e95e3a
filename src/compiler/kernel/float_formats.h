// Bit-level conversion between f32 and the narrower float formats of base/dtype.h.
#pragma once

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

// Exact.
Value decode_float(Value bits, DType format);
// Rounds to nearest even. What is too large becomes infinity, or NaN where the format has no
// infinity, or the largest number where it has neither.
Value encode_float(Value f32, DType format);

// An f32 that rounds to any narrower format as the f64 itself would.
Value round_to_odd_f32(Value f64);

// Rounds a float, given and returned as its bits, as if it had fewer exponent and mantissa bits.
Value reduce_precision(Value bits, DType format, int64_t exponent_bits, int64_t mantissa_bits);

}  // namespace jaxe::kernel
