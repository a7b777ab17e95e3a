// How a buffer holds elements of four bits or fewer: without gaps, the first in the lowest bits, as
// in XLA. A program's temporaries and the host's arrays have a byte for each.
#pragma once

#include "base/shape.h"

namespace jaxe {

inline bool is_packed(DType dtype) {
  return bit_width(dtype) > 0 && bit_width(dtype) <= 4 && dtype != DType::kPred;
}

// What a buffer of the shape holds: the shape itself, or a vector of 32-bit words.
Shape stored_shape(const Shape& shape);
inline int64_t stored_size(const Shape& shape) { return stored_shape(shape).byte_size(); }

// Both may work in place.
void pack_elements(const Shape& shape, const char* elements, char* packed);
void unpack_elements(const Shape& shape, const char* packed, char* elements);

}  // namespace jaxe
