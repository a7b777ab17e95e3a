// Merges a GPU's short launches. Those that do not depend on each other run side by side in one,
// and tiny ones that do run in one work-group, with barriers between them.
#pragma once

#include "compiler/codegen/launches/wrapper.h"

namespace jaxe::codegen {

// Launches and copies may change places, where their slices allow it. Inner sequences stay.
void merge_launches(program::Sequence& thunks, const LaunchContext& context);

}  // namespace jaxe::codegen
