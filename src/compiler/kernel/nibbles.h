// Takes 4-bit fields out of a CPU's vectors of words with few instructions.
#pragma once

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

// `value << count`, if that moves a signed field that from_field() took back to the top of its
// word. Else unset.
Value nibble_at_top(Value value, Value count);

}  // namespace jaxe::kernel
