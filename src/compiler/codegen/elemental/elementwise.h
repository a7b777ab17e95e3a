// HLO's elementwise ops on kernel values, with the results that StableHLO specifies at the edges.
#pragma once

#include "compiler/hlo/module.h"
#include "compiler/kernel/numbers.h"

namespace jaxe::codegen {

using kernel::Number;
using kernel::Numbers;

Number elementwise(const hlo::Instruction& instruction, const Numbers& operands);
// For an op that has no attributes, and gives its operands' type.
Number elementwise(hlo::Opcode opcode, const Numbers& operands);

// An unsigned integer that orders real numbers as a total-order comparison does.
kernel::Value sort_key(const Number& number);

}  // namespace jaxe::codegen
