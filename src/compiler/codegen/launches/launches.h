// The last step of compilation: fewer launches, and fewer waits for the host.
#pragma once

#include <vector>

#include "base/target.h"
#include "compiler/codegen/kernel_module.h"
#include "program/program.h"

namespace jaxe::codegen {

std::vector<program::Sequence*> inner_sequences(program::Thunk& thunk);

// The thunks name functions of the module where they would name kernels. Unless it `merges`, only
// whole loops become kernels.
void save_launches(program::Program& program, KernelModule& module, const Target& target,
                   bool merges);

}  // namespace jaxe::codegen
