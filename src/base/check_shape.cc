#include "base/check_shape.h"

#include <algorithm>

#include "base/error.h"

namespace jaxe {
namespace {

// Leaves room to add and scale sizes without overflow.
constexpr int64_t kMaxElements = int64_t{1} << 52;

}  // namespace

void check_shape(const Shape& shape) {
  const auto type = static_cast<int64_t>(shape.dtype);
  if (!dtype_from_primitive_type(type)) invalid("a shape has the unknown element type ", type);
  if (shape.is_array() ? !shape.elements.empty() : !shape.dims.empty()) {
    invalid("a shape mixes dimensions and tuple elements");
  }
  int64_t elements = 1;
  for (const int64_t dim : shape.dims) {
    if (dim < 0 || dim > kMaxElements / elements) {
      invalid("the shape [", join(shape.dims, ","), "] has a negative or excessive size");
    }
    elements *= std::max<int64_t>(dim, 1);
  }
}

}  // namespace jaxe
