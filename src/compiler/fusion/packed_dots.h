// A few rows times 4-bit weights, on the CPU. With a word of weights in each lane, all lanes shift
// alike, and a scale multiplies only the sum of a word's products.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void multiply_by_words(hlo::Computation& computation, const Target& target);

}  // namespace jaxe::fusion
