// Rematerialises the fills that would otherwise be copied. Filling an array costs less than copying
// one, and keeps nothing in memory meanwhile.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::compiler {

// Gives a fill of its own to each use that will write to it or return it.
void rematerialize_fills(hlo::Module& module);

}  // namespace jaxe::compiler
