// Prepares a convolution for a GPU, whose matmul kernel reads vectors along the features. Along a
// spatial dimension the window would break them up at every edge.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// Whether an operand has a spatial dimension last, and the work repays transposing it.
bool is_worth_channels_last(const hlo::Instruction& instruction);
// The planner stores the transposes that this puts before the convolution.
hlo::Value put_channels_last(const hlo::Instruction& convolution);

}  // namespace jaxe::fusion
