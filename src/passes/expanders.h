// The rules that expand() applies. Each takes an instruction of the opcodes that it names, with at
// least one result that is not empty.
#pragma once

#include "passes/patterns.h"

namespace jaxe::passes {

Value expand_collective(Instruction& instruction);
Value expand_custom_call(Instruction& instruction);
Value expand_map(Instruction& instruction);
Value expand_rng(Instruction& instruction);
Value expand_rng_bit_generator(Instruction& instruction);
Value expand_scan(Instruction& instruction);

}  // namespace jaxe::passes
