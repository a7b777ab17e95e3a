#include "base/packing.h"

namespace jaxe {
namespace {

template <int kBits>
void pack_byte(const char* elements, int64_t count, char* packed) {
  int byte = 0;
  for (int i = 0; i < count; ++i) byte |= (elements[i] & ((1 << kBits) - 1)) << i * kBits;
  *packed = static_cast<char>(byte);
}

template <int kBits>
void unpack_byte(char byte, int64_t count, char* elements) {
  for (int i = 0; i < count; ++i)
    elements[i] = static_cast<char>(byte >> i * kBits & ((1 << kBits) - 1));
}

template <int kBits>
void pack(int64_t count, const char* elements, char* packed) {
  constexpr int kInByte = 8 / kBits;
  const int64_t whole = count / kInByte;
  for (int64_t i = 0; i < whole; ++i) pack_byte<kBits>(elements + i * kInByte, kInByte, packed + i);
  if (count % kInByte)
    pack_byte<kBits>(elements + whole * kInByte, count % kInByte, packed + whole);
}

template <int kBits>
void unpack(int64_t count, const char* packed, char* elements) {
  constexpr int kInByte = 8 / kBits;
  const int64_t whole = count / kInByte;
  if (count % kInByte)
    unpack_byte<kBits>(packed[whole], count % kInByte, elements + whole * kInByte);
  for (int64_t i = whole - 1; i >= 0; --i)
    unpack_byte<kBits>(packed[i], kInByte, elements + i * kInByte);
}

}  // namespace

Shape stored_shape(const Shape& shape) {
  if (!is_packed(shape.dtype)) return shape;
  return Shape::array(DType::kU32, {ceil_div(shape.element_count(), 32 / bit_width(shape.dtype))});
}

void pack_elements(const Shape& shape, const char* elements, char* packed) {
  const int bits = bit_width(shape.dtype);
  (bits == 4 ? pack<4> : bits == 2 ? pack<2> : pack<1>)(shape.element_count(), elements, packed);
}

void unpack_elements(const Shape& shape, const char* packed, char* elements) {
  const int bits = bit_width(shape.dtype);
  (bits == 4   ? unpack<4>
   : bits == 2 ? unpack<2>
               : unpack<1>)(shape.element_count(), packed, elements);
}

}  // namespace jaxe
