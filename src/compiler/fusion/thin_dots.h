// Dots that read each element of their larger operand once, or only a few times.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

constexpr int64_t kMaxFewRows = 10;

bool left_is_larger(const hlo::Instruction& dot);

bool is_thin_dot(const hlo::Instruction& instruction);
// A few rows times a large matrix that lies along K. A CPU's matmul would transpose all of it.
bool has_few_rows(const hlo::Instruction& instruction);

// As a reduce, it can be split among cores. The products lie as the larger operand does in memory.
hlo::Value multiply_and_reduce(const hlo::Instruction& dot);

}  // namespace jaxe::fusion
