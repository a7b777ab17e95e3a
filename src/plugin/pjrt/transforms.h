// The users' compiler passes, which arrive through the XLA transform extension.
#pragma once

#include <vector>

#include "compiler/compiler.h"

namespace jaxe::pjrt {

// In the order of registration. They stay callable if they are cleared meanwhile.
std::vector<compiler::Transform> registered_transforms();

}  // namespace jaxe::pjrt
