// The op that takes packed elements out of their words.
#pragma once

#include "base/packing.h"
#include "compiler/hlo/module.h"

namespace jaxe::hlo {

inline bool is_unpacking(const Instruction& instruction) {
  return instruction.opcode == Opcode::kBitcastConvert && is_packed(instruction.shape.dtype) &&
         bit_width(instruction.operand(0)->shape.dtype) >= 8;
}

}  // namespace jaxe::hlo
