// The passes that depend on how many devices run a module.
#pragma once

#include "compiler/hlo/collectives.h"

namespace jaxe::passes {

// Removes the collectives and the ids that need no other device, and makes the remaining
// collectives split and join arrays into contiguous runs of bytes. The result is still XLA's HLO.
void expand_collectives(hlo::Module& module, const hlo::DeviceGrid& grid);

// Makes one all-reduce of small ones that do not depend on each other. For a module with no
// schedule. `in_buckets` makes several, so that some can start while kernels work on the operands
// of the others.
void merge_all_reduces(hlo::Module& module, const hlo::DeviceGrid& grid, bool in_buckets);

// After those, rewrites all-reduce and reduce-scatter as collectives that only move bytes, and
// ordinary ops for the combiner. Returns whether there were any.
//
// The result is for jaxe alone: an all-to-all may send fewer bytes than it has room to receive, and
// an all-gather may have no room for the last bytes.
bool split_reducing_collectives(hlo::Module& module, const hlo::DeviceGrid& grid);

}  // namespace jaxe::passes
