// float64 on a device that lacks it. Such a device's compiler may refuse the very type, so a kernel
// that only moves and converts these values holds them as integers.
#pragma once

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

// Between f32 and f64, in integer arithmetic. Subnormal f32s are zero, as in all arithmetic.
Value widen_by_bits(Value f32);
enum class Rounding : uint8_t { kNearestEven, kOdd };
Value narrow_by_bits(Value f64, Rounding rounding);

bool is_fp64_arithmetic(const Function& function, const Node& node);

// Marks the function as one that needs emulation, or else rids it of the type.
void do_without_fp64(Function& function);

}  // namespace jaxe::kernel
