// Top-k in terms of other ops: selection for long lines, and a sort for what is left.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

bool is_long_top_k(const hlo::Instruction& instruction);
hlo::Value sort_and_slice(const hlo::Instruction& top_k);

// The k best elements of a line lie in the k chunks whose own best are best. That takes one pass
// over the line, and two searches of about the root of k times its length.
bool has_long_lines(const hlo::Instruction& instruction);
hlo::Value search_best_chunks(const hlo::Instruction& top_k);

}  // namespace jaxe::fusion
