// A matmul with a small result and a long K would keep few of a GPU's work-groups busy.
// This makes it a batch of matmuls over pieces of K, and their sum.
#pragma once

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::fusion {

void split_k(hlo::Computation& computation, const Target& target);

}  // namespace jaxe::fusion
