// Compiled programs as bytes, for JAX's persistent cache, for our own and for users.
//
// The bytes hold the kernels' sources, and may hold their binaries as well. A device that cannot
// load those, such as one with another driver, builds the sources.
#pragma once

#include "plugin/service/compile.h"

namespace jaxe::pjrt {

struct Deserialized {
  Compiled compiled;
  runtime::KernelBinaries binaries;
};

std::string serialize(const Compiled& compiled, const runtime::KernelBinaries& binaries = {});
// Raises an error for bytes that are damaged, or from another build.
Deserialized deserialize(std::string_view bytes);

}  // namespace jaxe::pjrt
