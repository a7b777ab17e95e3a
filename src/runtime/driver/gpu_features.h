// A GPU's features, from what its driver or its compiler answers.
#pragma once

#include <string_view>

#include "base/features.h"

namespace jaxe::driver {

// Those in a list of OpenCL extensions, which has spaces between them.
Features features_in(std::string_view extensions);

// Whether an Intel GPU is of the generation of dg2 or later, for the drivers that cannot be asked
// for a feature that came with it. Earlier ones run 7 threads on a vector engine.
inline bool is_xe_hp_or_later(int64_t threads_per_engine) { return threads_per_engine >= 8; }

}  // namespace jaxe::driver
