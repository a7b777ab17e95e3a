// Decides which values are stored in memory, and wraps the ops that compute each in a fusion.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// No fusion gets more than about `max_operands` operands.
void form_fusions(hlo::Computation& computation, const Target& target, int64_t max_operands,
                  bool fuses);

}  // namespace jaxe::fusion
