// Weights that are stored in few bits, and turned into floats and scaled on the way to a matmul.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// A matmul's operand in the type of its sums. Such weights go there directly: rounding each to a
// narrow float in between would take longer than all the rest, and XLA leaves it out too.
hlo::Value widen_operand(hlo::Value operand, DType dtype);

// How many neighbours along the last dimension of such weights share a scale, or else 1.
int64_t group_size(const hlo::Instruction& operand);

}  // namespace jaxe::fusion
