// Groups instructions into kernels.
//
// Afterwards a control-flow computation holds only fusions and the instructions that need no
// generated code: parameter, constant, tuple, get-tuple-element, bitcast (the same bytes under
// other dimensions), copy, while, conditional and custom-call. A fusion's operands are arrays, and
// its result is an array or a flat tuple of arrays.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// No zero-size array is computed in the module. The fusions that it has already are kept.
// Unless it `fuses`, each op gets a fusion of its own.
void fuse(hlo::Module& module, const Target& device, bool fuses = true);

// Whether a fusion, which a user's pass may have made or edited, can become a kernel.
bool is_emittable(const hlo::Instruction& fusion, const Target& target);

}  // namespace jaxe::fusion
