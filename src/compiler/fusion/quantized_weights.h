// Weights that are stored in few bits, and turned into floats and scaled on the way to a matmul.
#pragma once

#include <optional>

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// A matmul's operand in the type of its sums. Such weights go there directly: rounding each to a
// narrow float in between would take longer than all the rest, and XLA leaves it out too.
hlo::Value widen_operand(hlo::Value operand, DType dtype);

// The same for a matmul that has no instruction for 16-bit floats.
bool rounds_its_weights(const hlo::Instruction& instruction);
hlo::Value widen_weights(const hlo::Instruction& dot);

// How many neighbours along the last dimension of such weights share a scale, or else 1.
int64_t group_size(const hlo::Instruction& operand);

constexpr int64_t kCodesInWord = 8;

// Weights that are 4-bit codes in words, and any scales, which are the same for a whole word. Both
// have the operand's elements in its order.
struct PackedWeights {
  hlo::Instruction* codes;
  hlo::Instruction* scales;
};
std::optional<PackedWeights> as_packed_weights(hlo::Instruction& operand);

}  // namespace jaxe::fusion
