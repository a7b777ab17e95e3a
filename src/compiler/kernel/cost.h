// Rough issue costs of kernel IR nodes, for comparing schedules and sizing launches.
#pragma once

#include "compiler/kernel/ir.h"

namespace jaxe::kernel {

// Leaves out the node's body.
double estimated_cycles(const Node& node);

}  // namespace jaxe::kernel
