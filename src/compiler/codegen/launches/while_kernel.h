// Turns a whole loop of tiny launches, with the loops and conditionals inside it, into one kernel
// that calls their functions in turn. The loop then rarely returns to the host, and the OpenCL
// compiler can keep its state in registers.
#pragma once

#include "compiler/codegen/launches/wrapper.h"

namespace jaxe::codegen {

// Appends what takes the place of the loop, if that pays. Otherwise returns false.
bool append_while_kernel(const program::Thunk& thunk, const LaunchContext& context,
                         program::Sequence& thunks);

}  // namespace jaxe::codegen
