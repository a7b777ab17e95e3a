// Turns a whole loop of tiny launches, with the loops and conditionals inside it, into one kernel
// that calls their functions in turn. The loop then rarely returns to the host, and the OpenCL
// compiler can keep its state in registers.
#pragma once

#include <vector>

#include "base/target.h"
#include "compiler/codegen/kernel_module.h"
#include "program/program.h"

namespace jaxe::codegen {

std::vector<program::Sequence*> inner_sequences(program::Thunk& thunk);

// The thunks name functions of the module where they would name kernels.
void form_while_kernels(program::Sequence& thunks, KernelModule& module, const Target& target);

}  // namespace jaxe::codegen
