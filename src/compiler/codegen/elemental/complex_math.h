// HLO's elementwise ops on complex numbers, in real arithmetic that avoids needless overflow.
#pragma once

#include "compiler/hlo/opcode.h"
#include "compiler/kernel/numbers.h"

namespace jaxe::codegen {

// The result is real for abs.
kernel::Number apply_complex(hlo::Opcode opcode, const kernel::Numbers& operands);

}  // namespace jaxe::codegen
