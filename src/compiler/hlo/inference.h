// The shape that an instruction must have, given its operands, attributes and callees.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

// Where the op leaves something open (the type of a convert, the dimensions of a broadcast), it is
// taken from the instruction's own shape. Raises an error if the parts do not fit together.
Shape infer_shape(const Instruction& instruction);

// The dimensions of a dot's operand that are neither contracted nor batched.
Dims free_dims(const Shape& operand, const Dims& contracting, const Dims& batch);

}  // namespace jaxe::hlo
