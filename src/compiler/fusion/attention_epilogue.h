// What follows a product [batch, features, owned] of an attention in its kernel: one-to-one ops on
// it, on constants, and on the softmax's sum for the same position. So the result is divided,
// rounded and transposed before it is ever stored.
#pragma once

#include <functional>

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

// The one product that `result` is, or is such an epilogue of. Otherwise null. `sums` may be null.
const hlo::Instruction* epilogue_source(
    const hlo::Instruction& result, const std::function<bool(const hlo::Instruction&)>& is_product,
    const hlo::Instruction* sums);

// Moves the longest epilogues that it can into the computation's attention fusions.
void absorb_attention_epilogues(hlo::Computation& computation);

}  // namespace jaxe::fusion
