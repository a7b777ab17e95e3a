// Rewrites for the ops that accumulate, so that their error does not grow with their length. Plain
// reductions and scans have passes of their own.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// Rounding every partial total to a few bits would lose most of a long sum.
bool accumulates_in_narrow_floats(const hlo::Instruction& instruction);
hlo::Value accumulate_in_f32(const hlo::Instruction& reduction);

// As a batch of shallower products and their sum, which also gives every core work.
bool is_deep_dot(const hlo::Instruction& instruction);
// A GPU's kernel divides K itself, but only where the result is too small to fill the device.
bool is_too_deep_for_split_k(const hlo::Instruction& instruction);
hlo::Value multiply_in_pieces(const hlo::Instruction& dot);

// As windows of windows, which also takes less work where they overlap.
bool has_large_window(const hlo::Instruction& instruction);
hlo::Value reduce_window_in_steps(const hlo::Instruction& reduction);

}  // namespace jaxe::fusion
