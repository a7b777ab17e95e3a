// Element types and their bit formats.
//
// Except as base/packing.h says, every element takes a whole number of bytes, as in NumPy: a type
// narrower than a byte sits in the low bits of one. Readers ignore the other bits and writers clear
// them. A pred is the byte 0 or 1.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace jaxe {

// The values are those of XLA's PrimitiveType.
enum class DType : uint8_t {
  kPred = 1,
  kS1 = 30,
  kS2 = 26,
  kS4 = 21,
  kS8 = 2,
  kS16 = 3,
  kS32 = 4,
  kS64 = 5,
  kU1 = 31,
  kU2 = 27,
  kU4 = 22,
  kU8 = 6,
  kU16 = 7,
  kU32 = 8,
  kU64 = 9,
  kF16 = 10,
  kBF16 = 16,
  kF32 = 11,
  kF64 = 12,
  kF8E5M2 = 19,
  kF8E4M3 = 28,
  kF8E4M3FN = 20,
  kF8E4M3B11FNUZ = 23,
  kF8E3M4 = 29,
  kF8E5M2FNUZ = 24,
  kF8E4M3FNUZ = 25,
  kF8E5M3FNU = 37,
  kF8E8M0FNU = 33,
  kF6E3M2FN = 35,
  kF6E2M3FN = 36,
  kF4E2M1FN = 32,
  kC64 = 15,
  kC128 = 18,
  kTuple = 13,
  kToken = 17,
};

enum class DTypeKind : uint8_t { kPred, kSigned, kUnsigned, kFloat, kComplex, kOther };

// Which bit patterns of a float format are not finite numbers.
enum class NonFinite : uint8_t {
  kIeee,             // the top exponent holds infinities and NaNs
  kNanAllOnes,       // no infinity; NaN has every exponent and mantissa bit set
  kNanNegativeZero,  // no infinity; NaN takes the place of -0
  kNone,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;  // as in HLO text
  DTypeKind kind;
  int bits;
  // The rest describes real floats only.
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int exponent_bias = 0;
  NonFinite non_finite = NonFinite::kNone;
};

std::span<const DTypeInfo> all_dtypes();
const DTypeInfo& info(DType dtype);
std::optional<DType> dtype_from_primitive_type(int64_t value);

inline std::string_view name_of(DType dtype) { return info(dtype).name; }
inline int bit_width(DType dtype) { return info(dtype).bits; }
inline int64_t byte_width(DType dtype) { return (bit_width(dtype) + 7) / 8; }
inline bool is_signed(DType dtype) { return info(dtype).kind == DTypeKind::kSigned; }
inline bool is_unsigned(DType dtype) { return info(dtype).kind == DTypeKind::kUnsigned; }
inline bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }
inline bool is_float(DType dtype) { return info(dtype).kind == DTypeKind::kFloat; }
inline bool is_complex(DType dtype) { return info(dtype).kind == DTypeKind::kComplex; }
inline bool has_sign_bit(const DTypeInfo& format) {
  return format.exponent_bits + format.mantissa_bits < format.bits;
}

// The type of a complex number's parts; any other type is returned as it is.
DType component_type(DType dtype);
// The complex type whose parts are f32 or f64.
inline DType complex_type(DType part) { return part == DType::kF64 ? DType::kC128 : DType::kC64; }
DType integer_type(int bits, bool is_signed);

}  // namespace jaxe
