// Which ops need float64 arithmetic. A device without it still moves such values and converts them
// to and from the other floats, which is all that float32 code does with Python's numbers.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

bool needs_fp64(const Instruction& instruction);

// The first such instruction of at least so many elements, or null. Callers come before their
// combiners.
const Instruction* find_fp64(const Module& module, int64_t fewest_elements = 0);

}  // namespace jaxe::hlo
