// Prepares scatters for a GPU, where windows are applied at once and without atomics. Sorted by
// destination, those that meet are neighbours, and one work-item can combine them in order.
// However the indices fall, no work-item is left with enough to meet the watchdog.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// May add loops, whose bodies need no further preparation.
void prepare_scatters_for_gpu(hlo::Computation& computation);

}  // namespace jaxe::fusion
