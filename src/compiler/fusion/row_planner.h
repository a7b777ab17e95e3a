// Gathers fusions into row fusions (compiler/fusion/rows.h).
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void form_rows(hlo::Computation& computation, const Target& target, int64_t most_operands);

}  // namespace jaxe::fusion
