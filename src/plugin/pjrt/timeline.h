// A recording in the form that JAX's profiler merges into its traces.
#pragma once

#include <string>

#include "runtime/core/profiler.h"

namespace jaxe::pjrt {

// An XSpace message, with a plane for each device that ran anything.
std::string timeline_of(const runtime::Recording& recording);

}  // namespace jaxe::pjrt
