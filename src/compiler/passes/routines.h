// Gives FFTs and batches of small eigenproblems to the routines that the runtime has for the CPU.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::passes {

// Before expand(), which would generate code for them.
void call_routines(hlo::Module& module);

// Whether it calls one of those, or LAPACK: work that ends, and that no values can make fail.
bool is_routine_call(const hlo::Instruction& instruction);

}  // namespace jaxe::passes
