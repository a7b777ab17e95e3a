#include "compiler/hlo/literal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace jaxe::hlo {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t low_bits(int count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

// Where the landmarks of a float format lie among its bit patterns.
struct Format {
  explicit Format(DType dtype)
      : type(info(dtype)),
        magnitude_mask(low_bits(type.exponent_bits + type.mantissa_bits)),
        sign(low_bits(type.bits) & ~magnitude_mask),
        infinity(magnitude_mask & ~low_bits(type.mantissa_bits)) {}

  uint64_t largest() const {
    if (type.non_finite == NonFinite::kIeee) return infinity - 1;
    return type.non_finite == NonFinite::kNanAllOnes ? magnitude_mask - 1 : magnitude_mask;
  }
  // A format of bare exponents has neither zero nor subnormals.
  bool has_zero() const { return type.mantissa_bits > 0; }

  const DTypeInfo& type;
  uint64_t magnitude_mask;
  uint64_t sign;
  uint64_t infinity;
};

double decode_narrow_float(const Format& format, uint64_t bits) {
  const DTypeInfo& type = format.type;
  const uint64_t magnitude = bits & format.magnitude_mask;
  const double sign = (bits & format.sign) != 0 ? -1 : 1;
  if (type.non_finite == NonFinite::kNanNegativeZero && bits == format.sign) return kNan;
  if (magnitude > format.largest()) {
    const bool is_infinite = type.non_finite == NonFinite::kIeee && magnitude == format.infinity;
    return std::copysign(is_infinite ? kInfinity : kNan, sign);
  }
  int exponent = static_cast<int>(magnitude >> type.mantissa_bits);
  uint64_t significand = magnitude & low_bits(type.mantissa_bits);
  if (exponent == 0 && format.has_zero()) {
    exponent = 1;
  } else {
    significand |= uint64_t{1} << type.mantissa_bits;
  }
  return sign * std::ldexp(static_cast<double>(significand),
                           exponent - type.exponent_bias - type.mantissa_bits);
}

uint64_t encode_out_of_range(const Format& format, double value) {
  const uint64_t sign = std::signbit(value) ? format.sign : 0;
  switch (format.type.non_finite) {
    case NonFinite::kIeee: {
      const uint64_t quiet = uint64_t{1} << (format.type.mantissa_bits - 1);
      return sign | format.infinity | (std::isnan(value) ? quiet : 0);
    }
    case NonFinite::kNanAllOnes:
      return sign | format.magnitude_mask;
    case NonFinite::kNanNegativeZero:
      return format.sign;
    case NonFinite::kNone:
      break;
  }
  return std::isnan(value) ? format.sign : sign | format.largest();
}

uint64_t encode_narrow_float(const Format& format, double value) {
  const DTypeInfo& type = format.type;
  if (!std::isfinite(value) || (value < 0 && format.sign == 0) ||
      (value == 0 && !format.has_zero())) {
    return encode_out_of_range(format, value);
  }
  const int lowest = (format.has_zero() ? 1 : 0) - type.exponent_bias;
  const int exponent = value == 0 ? lowest : std::max(std::ilogb(value), lowest);
  const auto significand = static_cast<int64_t>(
      std::nearbyint(std::ldexp(std::abs(value), type.mantissa_bits - exponent)));
  // The significand's leading one, and any carry out of it, add to the exponent field.
  const int64_t field = exponent + type.exponent_bias - 1;
  const uint64_t magnitude =
      std::max<int64_t>(field * (int64_t{1} << type.mantissa_bits) + significand, 0);
  if (magnitude > format.largest()) return encode_out_of_range(format, value);
  if (magnitude == 0 && type.non_finite == NonFinite::kNanNegativeZero) return 0;
  return magnitude | (std::signbit(value) ? format.sign : 0);
}

}  // namespace

uint64_t read_bits(std::string_view literal, DType dtype, int64_t position) {
  const DType part = component_type(dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, literal.data() + position * byte_width(part), byte_width(part));
  return bits & low_bits(bit_width(part));
}

void append_bits(std::string& literal, DType dtype, uint64_t bits) {
  const DType part = component_type(dtype);
  bits &= low_bits(bit_width(part));
  literal.append(reinterpret_cast<const char*>(&bits), byte_width(part));
}

int64_t decode_integer(DType dtype, uint64_t bits) {
  if (!is_signed(dtype)) return static_cast<int64_t>(bits & low_bits(bit_width(dtype)));
  const int unused = 64 - bit_width(dtype);
  return static_cast<int64_t>(bits << unused) >> unused;
}

double decode_real(DType dtype, uint64_t bits) {
  if (dtype == DType::kF64) return std::bit_cast<double>(bits);
  if (dtype == DType::kF32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (is_float(dtype)) return decode_narrow_float(Format(dtype), bits);
  if (is_signed(dtype)) return static_cast<double>(decode_integer(dtype, bits));
  return static_cast<double>(bits);
}

uint64_t encode_float(DType dtype, double value) {
  if (dtype == DType::kF64) return std::bit_cast<uint64_t>(value);
  if (dtype == DType::kF32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode_narrow_float(Format(dtype), value);
}

std::string scalar_literal(DType dtype, double value) {
  const DType part = component_type(dtype);
  std::string literal;
  append_bits(literal, part,
              is_float(part) ? encode_float(part, value) : static_cast<int64_t>(value));
  if (is_complex(dtype)) append_bits(literal, part, 0);
  return literal;
}

std::string strided_literal(std::string_view source, const Shape& shape, int64_t offset,
                            const Dims& strides) {
  const int64_t width = byte_width(shape.dtype);
  std::string literal;
  literal.reserve(shape.byte_size());
  Dims index(shape.rank(), 0);
  for (int64_t left = shape.element_count(); left > 0; --left) {
    literal += source.substr(offset * width, width);
    for (int64_t dim = shape.rank() - 1; dim >= 0; --dim) {
      offset += strides[dim];
      if (++index[dim] < shape.dims[dim]) break;
      offset -= strides[dim] * std::exchange(index[dim], 0);
    }
  }
  return literal;
}

}  // namespace jaxe::hlo
