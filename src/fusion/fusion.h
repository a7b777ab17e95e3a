// Groups instructions into kernels.
//
// Afterwards a control-flow computation holds only fusions and the instructions that need no
// generated code: parameter, constant, tuple, get-tuple-element, bitcast (the same bytes under
// other dimensions), copy, while, conditional and custom-call. A fusion's operands are arrays, and
// its result is an array or a flat tuple of arrays.
#pragma once

#include "base/target.h"
#include "hlo/module.h"

namespace jaxe::fusion {

// The module has no fusions yet, and no zero-size array is computed in it.
void fuse(hlo::Module& module, const Target& target);

}  // namespace jaxe::fusion
