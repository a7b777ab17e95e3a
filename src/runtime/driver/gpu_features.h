// A GPU's features, from what its driver or its compiler answers.
#pragma once

#include <string_view>

#include "base/target.h"

namespace jaxe::driver {

// Those in a list of OpenCL extensions, which has spaces between them.
Features features_in(std::string_view extensions);

// What an Intel GPU of this family and these sub-group sizes is known to have, for the drivers that
// cannot be asked.
bool is_known_for_xmx(const Target& target);
bool is_known_for_large_registers(const Target& target);

}  // namespace jaxe::driver
