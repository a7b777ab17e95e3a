// Turns a parallel loop into one kernel for a GPU, in which each work-group runs whole trips.
#pragma once

#include "compiler/codegen/launches/wrapper.h"

namespace jaxe::codegen {

// Appends what takes the place of the loop. Returns false if one kernel cannot hold its functions.
bool append_parallel_kernel(const program::Thunk& thunk, const LaunchContext& context,
                            program::Sequence& thunks);

}  // namespace jaxe::codegen
