// Turns a long cumulative reduction into independent ones over short runs, and one over their
// totals. Many cores can then share it, and rounding errors grow far more slowly.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void split_scans(hlo::Computation& computation, const Target& target);

}  // namespace jaxe::fusion
