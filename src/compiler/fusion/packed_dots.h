// A few rows times 4-bit weights, on the CPU. With a word of weights in each lane, all lanes shift
// alike, and a scale multiplies only the sum of a word's products.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void multiply_by_words(hlo::Computation& computation);

}  // namespace jaxe::fusion
