// Dots that read each element of their larger operand once, or only a few times.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

bool is_thin_dot(const hlo::Instruction& instruction);
// A few rows times a large matrix that lies along K. A CPU's matmul would transpose all of it.
bool has_few_rows(const hlo::Instruction& instruction);

// As a reduce, it can be split among cores. The products lie as the larger operand does in memory.
hlo::Value multiply_and_reduce(const hlo::Instruction& dot);

// With a word of weights in each lane, all lanes shift alike, and a scale multiplies only the sum
// of a word's products.
bool has_few_rows_and_packed_weights(const hlo::Instruction& instruction);
hlo::Value multiply_by_words(const hlo::Instruction& dot);

}  // namespace jaxe::fusion
