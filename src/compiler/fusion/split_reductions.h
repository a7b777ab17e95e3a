// Turns a long reduction into one over short runs and one over their results. The runs can go to
// different cores or join a block fusion, rounding errors grow far more slowly, and no atomics are
// needed, so the result always repeats.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void split_reductions(hlo::Computation& computation, const Target& target);

}  // namespace jaxe::fusion
