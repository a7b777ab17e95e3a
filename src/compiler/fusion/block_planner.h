// Gathers fusions into block fusions (compiler/fusion/block_fusion.h).
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void form_block_fusions(hlo::Computation& computation, const Target& target, int64_t max_operands);

}  // namespace jaxe::fusion
