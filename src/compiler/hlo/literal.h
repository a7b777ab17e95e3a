// Reading and writing single elements of a constant's bytes, for any element type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace jaxe::hlo {

// A complex array counts here as twice as many elements of its component type.
uint64_t read_bits(std::string_view literal, DType dtype, int64_t position);
void append_bits(std::string& literal, DType dtype, uint64_t bits);

// The value of an integer or a pred. A u64 above the range of int64_t wraps.
int64_t decode_integer(DType dtype, uint64_t bits);
// The value of a real of any type, exact for floats.
double decode_real(DType dtype, uint64_t bits);
// Rounds to the nearest float, ties to even. What is too large becomes infinity, or NaN in a format
// without infinities, or the largest value in a format with neither.
uint64_t encode_float(DType dtype, double value);

// One element of any type. For an integer type the value must be whole.
std::string scalar_literal(DType dtype, double value);

// The array of `shape` whose element at an index is the one of `source` at `offset` plus the sum
// of the index times `strides`.
std::string strided_literal(std::string_view source, const Shape& shape, int64_t offset,
                            const Dims& strides);

}  // namespace jaxe::hlo
