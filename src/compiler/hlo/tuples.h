// Finding things inside nested tuples.
#pragma once

#include "compiler/hlo/attributes.h"

namespace jaxe::hlo {

int64_t leaf_count(const Shape& shape);
// Null if there is nothing at `path`.
const Shape* shape_at(const Shape& shape, const TuplePath& path);
// The position among Shape::leaves() of the first leaf at `path`, which must exist.
int64_t first_leaf(const Shape& shape, const TuplePath& path);

}  // namespace jaxe::hlo
