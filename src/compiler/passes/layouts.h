// Kernels see only row-major arrays. Where another layout binds, its bytes are read as a row-major
// array, and transposes that fuse into their neighbours lead to and from that.
#pragma once

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

// An array of the same dimensions whose row-major bytes are `value` laid out as `laid_out` says.
Value into_layout(Value value, const Shape& laid_out);
Value out_of_layout(Value bytes, const Shape& laid_out);

// Minor to major, for each leaf, and empty for row-major. No list at all is row-major too.
struct PortLayouts {
  std::vector<Dims> parameters;
  std::vector<Dims> results;
};

void honour_port_layouts(Module& module, const PortLayouts& layouts);

}  // namespace jaxe::passes
