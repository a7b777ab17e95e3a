// What JAX's calls of LAPACK ask for.
#pragma once

#include <optional>

#include "compiler/hlo/module.h"

namespace jaxe::passes {

// 'L' or 'U', if the call is a well-formed one for the eigenproblems of two or more matrices, up to
// this size. One alone would leave the lanes of vectors idle, and gets LAPACK's signs.
std::optional<char> triangle_of_batched_eigh(const hlo::Instruction& call, int64_t largest_side);

}  // namespace jaxe::passes
