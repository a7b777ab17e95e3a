// The built-ins of Intel's GPU extensions in plain OpenCL C, written from their specifications, for
// the CPU device under JAXE_TARGET. Each also reports whatever its specification leaves undefined,
// which a GPU would answer with wrong values.
#pragma once

#include <string>

#include "base/target.h"

namespace jaxe::driver {

class Builder;

// The source, after those of the target's built-ins that it names.
std::string with_emulated_builtins(const std::string& source, const Target& target);

// Does that for each source. There is one for each builder and
// target, which lives as long as the process.
Builder& emulating_builder(Builder& builder, const Target& target);

// Raises an error if one has been misused, anywhere in the process, since the last call.
void check_emulated_builtins();

}  // namespace jaxe::driver
