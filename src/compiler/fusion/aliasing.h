// Which of a fusion's outputs must, or may, live in the memory of one of its operands.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

struct Alias {
  int output = 0;
  int operand = 0;
};

// Outputs that the kernel updates in place: each must be given the memory that holds its operand.
// The kernel stays right only if no other operand shares that memory.
std::vector<Alias> in_place_updates(const hlo::Instruction& fusion);

// The pairs for which the kernel stays right when the output overwrites the operand. If several
// operands share the memory, each must be listed.
std::vector<Alias> possible_overwrites(const hlo::Instruction& fusion);

}  // namespace jaxe::fusion
