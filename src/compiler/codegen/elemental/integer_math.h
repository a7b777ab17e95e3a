// HLO's elementwise ops on integers. Results wrap, and no input is undefined.
#pragma once

#include "compiler/hlo/opcode.h"
#include "compiler/kernel/numbers.h"

namespace jaxe::codegen {

kernel::Number apply_integer(hlo::Opcode opcode, const kernel::Numbers& operands);

}  // namespace jaxe::codegen
