// Lets kernels run while exchanges are under way.
#pragma once

#include "compiler/buffers/dataflow.h"
#include "compiler/hlo/module.h"

namespace jaxe::compiler {

// For a scheduled module whose collectives only move bytes. Moves work that does not need an
// exchange ahead of the work that does, and sets each exchange's `Operation::ends_after`. Exchanges
// end in the order in which they start.
void overlap_exchanges(hlo::Module& module, ModuleDataflow& flows);

}  // namespace jaxe::compiler
