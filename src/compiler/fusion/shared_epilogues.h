// Several outputs from one epilogue. A loop that reads a hero's result element by element, such as
// the activation of a layer that keeps its pre-activation, joins the hero's fusion. That fusion's
// root is then a tuple of arrays with equal dimensions.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void share_epilogues(hlo::Computation& computation, int64_t max_operands);

}  // namespace jaxe::fusion
