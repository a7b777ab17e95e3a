// Lends the compiler the routines of jaxe-sycl, where that is installed and JAXE_LIBRARIES allows.
#pragma once

#include <string>

#include "compiler/passes/libraries/libraries.h"
#include "runtime/core/device.h"

namespace jaxe::pjrt {

passes::Libraries libraries_for(runtime::Device& device, const Settings& settings);

// Whether a program has had to do without a package that is installed. It must not be cached, or it
// would outlast the repair.
bool libraries_have_failed();

// For a client's version, which caches key on. Empty if programs will call no library.
std::string describe_libraries(const runtime::Device& device, const Settings& settings);

}  // namespace jaxe::pjrt
