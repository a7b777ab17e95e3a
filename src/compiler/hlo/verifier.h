// Refuses modules that later stages could misread.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

// Checks the shape of every instruction, the aliases and the schedule. Raises an invalid-argument
// error that names the instruction at fault.
void verify(const Module& module);

}  // namespace jaxe::hlo
