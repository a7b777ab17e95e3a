// The test that a shape from outside must pass before anything is computed from it.
#pragma once

#include "base/shape.h"

namespace jaxe {

// Raises an error for an unknown type, or a size that is negative or beyond the documented limit.
// It does not look inside a tuple's elements.
void check_shape(const Shape& shape);

}  // namespace jaxe
