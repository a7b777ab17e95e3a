// Chooses the order of execution, for little memory and few copies.
#pragma once

#include "compiler/buffers/dataflow.h"
#include "compiler/hlo/module.h"

namespace jaxe::compiler {

// Sets the schedule of each control-flow computation. One that has a schedule keeps it, and any
// instruction that is missing from it goes just before its first user.
void schedule(hlo::Module& module, const ModuleDataflow& flows);

}  // namespace jaxe::compiler
