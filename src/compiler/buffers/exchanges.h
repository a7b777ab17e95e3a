// Collectives as exchanges of bytes.
#pragma once

#include <vector>

#include "compiler/hlo/collectives.h"
#include "program/program.h"

namespace jaxe::compiler {

// For a collective as compiler/passes/collectives/collectives.h leaves it, with a slice for each
// operand and result.
program::ExchangeThunk lower_collective(const hlo::Instruction& collective,
                                        const hlo::DeviceGrid& grid,
                                        const std::vector<program::Slice>& operands,
                                        const std::vector<program::Slice>& results);

}  // namespace jaxe::compiler
