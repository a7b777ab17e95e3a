// Turns a fused and scheduled module into slots and thunks.
#pragma once

#include "compiler/buffers/dataflow.h"
#include "compiler/hlo/collectives.h"
#include "program/program.h"

namespace jaxe::compiler {

// Everything but the program's kernels, which the backend has collected.
program::Program lower(const hlo::Module& module, const ModuleDataflow& flows, Backend& backend,
                       const hlo::DeviceGrid& grid = {});

}  // namespace jaxe::compiler
