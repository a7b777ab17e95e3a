// Padding between the elements of a row, as in the gradient of a strided slice. Unless their
// distance is a power of two, each lane of a CPU's vector would divide its index and gather. So
// each element becomes a cell of its own dimension, and the cells are stored.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

bool pads_at_odd_distances(const hlo::Instruction& instruction);
hlo::Value pad_in_cells(const hlo::Instruction& pad);

bool makes_cells(const hlo::Instruction& instruction);

}  // namespace jaxe::fusion
