#include "compiler/kernel/float_formats.h"

#include <cmath>

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/fp64.h"

namespace jaxe::kernel {
namespace {

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr uint32_t kF32Magnitude = 0x7fffffff;
constexpr uint32_t kF32Infinity = 0x7f800000;
constexpr uint32_t kF32Nan = 0x7fc00000;

// Adds what makes dropping the lowest bits round to nearest even.
Value round_before_dropping(Value bits, int64_t dropped) {
  return bits + ((bits >> dropped) & 1) + ((uint64_t{1} << (dropped - 1)) - 1);
}

// The landmarks among a format's magnitudes, as bit patterns.
struct Landmarks {
  explicit Landmarks(const DTypeInfo& format)
      : sign(uint64_t{1} << (format.exponent_bits + format.mantissa_bits)),
        min_normal(uint64_t{1} << format.mantissa_bits),
        infinity(sign - min_normal),
        max_finite(format.non_finite == NonFinite::kIeee         ? infinity - 1
                   : format.non_finite == NonFinite::kNanAllOnes ? sign - 2
                                                                 : sign - 1) {}
  uint64_t sign;  // past the last bit, in a format without one
  uint64_t min_normal;
  uint64_t infinity;
  uint64_t max_finite;
};

Value decode_small(Value bits, const DTypeInfo& format) {
  const Landmarks marks(format);
  const Value magnitude = bits & (marks.sign - 1);
  const Value normal = (magnitude << (kF32MantissaBits - format.mantissa_bits)) +
                       ((kF32Bias - format.exponent_bias) << kF32MantissaBits);
  const double step = std::ldexp(1.0, 1 - format.exponent_bias - format.mantissa_bits);
  const Value subnormal = as_unsigned(convert(as_signed(magnitude), DType::kF32) * step);
  Value result = select(magnitude < marks.min_normal, subnormal, normal);
  result = select(magnitude > marks.max_finite, kF32Nan, result);
  if (format.non_finite == NonFinite::kIeee)
    result = select(magnitude == marks.infinity, kF32Infinity, result);
  if (format.non_finite == NonFinite::kNanNegativeZero)
    result = select(bits == marks.sign, kF32Nan, result);
  if (!has_sign_bit(format)) return result;
  return result | ((bits & marks.sign) << (32 - format.bits));
}

// Whether a shift makes it a float16, but for the bias and the exponent's top bit.
bool is_like_half(const DTypeInfo& format) {
  return format.bits == 8 && has_sign_bit(format) &&
         (format.exponent_bits == 4
              ? format.non_finite != NonFinite::kNanNegativeZero
              : format.exponent_bits == 5 && format.non_finite == NonFinite::kIeee);
}

Value decode_through_half(Value bits, const DTypeInfo& format) {
  constexpr int kHalfBias = 15;
  constexpr int kTopExponentBit = 0x4000;
  const int shift = 10 - format.mantissa_bits;
  Value half = as_unsigned(convert(as_signed(bits), DType::kS16)) << shift;
  // That bit holds a copy of the sign. It flips in this sum just where the value is not finite.
  if (format.exponent_bits == 4) {
    const Landmarks marks(format);
    half = half ^ ((half + ((marks.sign - 1 - marks.max_finite) << shift)) & kTopExponentBit);
  }
  const Value wide = decode_float(half, DType::kF16);
  return format.exponent_bias == kHalfBias
             ? wide
             : wide * std::ldexp(1.0, kHalfBias - format.exponent_bias);
}

Value encode_small(Value bits, const DTypeInfo& format) {
  const Landmarks marks(format);
  const Value magnitude = bits & kF32Magnitude;
  const Value is_nan = magnitude > kF32Infinity;
  const Value sign = (bits >> (32 - format.bits)) & marks.sign;
  const int dropped = kF32MantissaBits - format.mantissa_bits;
  const uint32_t rebias = (kF32Bias - format.exponent_bias) << kF32MantissaBits;
  const Value normal = round_before_dropping(magnitude - rebias, dropped) >> dropped;
  // Adding a number whose last place is the subnormals' step lets the hardware do the rounding.
  const Value anchor =
      bits.builder().real(DType::kF32, std::ldexp(1.0, 1 - format.exponent_bias + dropped));
  const Value subnormal =
      as_unsigned(bitcast(magnitude, DType::kF32) + anchor) - as_unsigned(anchor);
  const Value rounded = select(magnitude < rebias + (1U << kF32MantissaBits), subnormal, normal);
  const Value overflows = rounded > marks.max_finite;
  if (!has_sign_bit(format)) {
    const Value is_negative = bits > kF32Magnitude + 1;
    return select(overflows | is_negative, marks.sign - 1, rounded);
  }
  switch (format.non_finite) {
    case NonFinite::kIeee:
      return sign | select(is_nan, marks.infinity | marks.min_normal >> 1,
                           select(overflows, marks.infinity, rounded));
    case NonFinite::kNanAllOnes:
      return sign | select(overflows, marks.sign - 1, rounded);
    case NonFinite::kNanNegativeZero:
      return select(overflows, marks.sign, select(rounded == 0, rounded, sign | rounded));
    default:
      return select(is_nan, sign ^ marks.sign, sign | select(overflows, marks.max_finite, rounded));
  }
}

// The format is an f32's exponent alone: it has no sign and no zero, and 0xff is NaN.
Value decode_exponent_only(Value bits) {
  const Value power = select(bits == 0, 1U << (kF32MantissaBits - 1), bits << kF32MantissaBits);
  return select(bits == 0xff, kF32Nan, power);
}

Value encode_exponent_only(Value bits) {
  constexpr uint32_t kHalf = 1U << (kF32MantissaBits - 1);
  const Value rounded = select(bits <= kHalf, 0, (bits + kHalf) >> kF32MantissaBits);
  return select((bits == 0) | (bits >= kF32Infinity), 0xff, rounded);
}

// Lanes that repeat two or four values, as the scales of groups do. With those in every 16 bytes of
// a vector, one cheap shuffle both spreads and widens them. Else unset.
Value decode_few_bf16(Value bits) {
  const Node& node = bits.node();
  if (node.op != Op::kShuffle || node.operands[0] != node.operands[1]) return {};
  const Value few(&bits.builder(), node.operands[0]);
  const int lanes = bits.lanes();
  if (bits.builder().is_gpu() || few.lanes() > 4 || lanes < 8) return {};
  std::vector<int> picks(2 * static_cast<size_t>(lanes), 2 * lanes);
  for (int i = 0; i < lanes; ++i) picks[2 * i + 1] = i / 4 * 8 + node.picks[i] % few.lanes();
  const Value whole = reinterpret(few, integer_type(16 * few.lanes(), false));
  const Value halves = reinterpret(splat(whole, 2 * lanes / few.lanes()), DType::kU16);
  return reinterpret(shuffle(halves, splat(like(halves, 0), halves.lanes()), picks), DType::kF32);
}

}  // namespace

Value decode_float(Value bits, DType format) {
  if (format == DType::kF16) {
    return bits.builder().pure({Op::kHalfToFloat, {DType::kF32, bits.lanes()}, {bits.id()}});
  }
  if (is_like_half(info(format))) return decode_through_half(bits, info(format));
  const Value wide = convert(bits, DType::kU32);
  if (format == DType::kBF16) {
    const Value repeated = decode_few_bf16(bits);
    return repeated.is_set() ? repeated : bitcast(wide << 16, DType::kF32);
  }
  if (format == DType::kF8E8M0FNU) return bitcast(decode_exponent_only(wide), DType::kF32);
  return bitcast(decode_small(wide, info(format)), DType::kF32);
}

Value encode_float(Value f32, DType format) {
  if (format == DType::kF16) {
    return f32.builder().pure({Op::kFloatToHalf, {DType::kU16, f32.lanes()}, {f32.id()}});
  }
  const Value bits = as_unsigned(f32);
  if (format == DType::kBF16) {
    const Value rounded = select(f32 != f32, bits | kF32Nan, round_before_dropping(bits, 16));
    return convert(rounded >> 16, DType::kU16);
  }
  if (format == DType::kF8E8M0FNU) return convert(encode_exponent_only(bits), DType::kU8);
  return convert(encode_small(bits, info(format)), DType::kU8);
}

Value round_to_odd_f32(Value f64) {
  if (!f64.builder().has_fp64()) return narrow_by_bits(f64, Rounding::kOdd);
  const Value nearest = convert(f64, DType::kF32);
  const Value back = convert(nearest, DType::kF64);
  const Value bits = as_unsigned(nearest);
  const Value toward_zero = select(call("fabs", {back}) > call("fabs", {f64}), bits - 1, bits);
  return bitcast(select(back != f64, toward_zero | 1, bits), DType::kF32);
}

Value reduce_precision(Value bits, DType format, int64_t exponent_bits, int64_t mantissa_bits) {
  const DTypeInfo& source = info(format);
  const Landmarks marks(source);
  const Value sign = bits & marks.sign;
  const Value is_nan = (bits & (marks.sign - 1)) > marks.infinity;
  Value result = bits;
  if (const int64_t dropped = source.mantissa_bits - mantissa_bits; dropped > 0) {
    result = round_before_dropping(result, dropped) >> dropped << dropped;
  }
  if (exponent_bits < source.exponent_bits) {
    const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
    const Value exponent = (result & marks.infinity) >> source.mantissa_bits;
    result = select(exponent > source.exponent_bias + bias, sign | marks.infinity, result);
    result = select(exponent <= source.exponent_bias - bias, sign, result);
  }
  return select(is_nan, bits, result);
}

}  // namespace jaxe::kernel
