// Asks Level Zero and ocloc for a GPU's features. Nothing is built for that.
#pragma once

#include "base/target.h"
#include "runtime/driver/level_zero/context.h"
#include "runtime/driver/level_zero/ocloc.h"

namespace jaxe::driver::level_zero {

// Those that both the hardware and the compiler have. `target` has its name and sub-group sizes.
Features find_features(const Context& context, const Ocloc& ocloc, const Target& target);

}  // namespace jaxe::driver::level_zero
