// Gives Oclgrind the sub-groups and the built-ins of Intel's GPUs, without hiding a race from it.
//
// Lanes exchange registers outside of all memory that it watches, and wait for each other at a
// barrier without a fence, which to its detector orders no access. So values are right, and only a
// kernel's own barriers count. A call that some sub-groups of a work-group skip is reported as a
// divergent barrier, though a GPU would allow it.
#pragma once

#include <string>

#include "base/target.h"

namespace stand_in {

// Once, before any kernel is built.
void add_builtins_to_oclgrind(const jaxe::Target& gpu);

// The source with definitions of all that it uses of this GPU.
std::string with_builtins(const std::string& source, const jaxe::Target& gpu);

}  // namespace stand_in
