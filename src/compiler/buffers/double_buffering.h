// Spares a counted loop the copies at the end of its body.
//
// A body such as x = stencil(x) cannot write its result where its argument is, and (a, b) =
// (b, f(a, b)) moves an array from one place to another. Both need no copy if every second
// iteration runs with the places exchanged.
#pragma once

#include <vector>

#include "compiler/buffers/memory_plan.h"

namespace jaxe::compiler {

// Proposes Step::second_buffers for a loop whose body has this plan. Empty if no exchange could
// help.
std::vector<int> propose_double_buffering(const hlo::Instruction& loop, const Dataflow& body,
                                          const MemoryPlan& plan, int64_t smallest_costly_copy);

// Outside the loops and conditionals that the plan holds.
int64_t bytes_copied(const MemoryPlan& plan);

}  // namespace jaxe::compiler
