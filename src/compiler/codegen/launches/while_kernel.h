// Turns a whole loop of tiny launches, with the loops and conditionals inside it, into one kernel
// that calls their functions in turn. The loop then rarely returns to the host, and the OpenCL
// compiler can keep its state in registers.
#pragma once

#include "base/target.h"
#include "compiler/codegen/kernel_module.h"
#include "program/program.h"

namespace jaxe::codegen {

// Appends what takes the place of the loop, if that pays. Otherwise returns false. The thunks name
// functions of the module where they would name kernels.
bool append_while_kernel(const program::Thunk& loop, KernelModule& module, const Target& target,
                         program::Sequence& thunks);

}  // namespace jaxe::codegen
