// Rewrites the ops that have no kernel of their own, or a better one in another form.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void make_canonical(hlo::Computation& computation, const Target& target);

// False for a form that the emitters would get wrong.
bool is_canonical(const hlo::Instruction& instruction);

}  // namespace jaxe::fusion
