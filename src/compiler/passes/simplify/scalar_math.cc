#include "compiler/passes/simplify/scalar_math.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/hlo/literal.h"

namespace jaxe::passes {
namespace {

using hlo::Direction;
using hlo::Opcode;

template <typename Number>
bool holds(Direction direction, Number a, Number b) {
  const std::array outcomes = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
  return outcomes[static_cast<size_t>(direction)];
}

std::optional<uint64_t> compare(const hlo::Attributes& attributes, DType dtype, uint64_t a,
                                uint64_t b) {
  if (attributes.total_order) return std::nullopt;
  const Direction direction = attributes.direction;
  if (is_float(dtype))
    return holds(direction, hlo::decode_real(dtype, a), hlo::decode_real(dtype, b));
  if (!is_signed(dtype)) return holds(direction, a, b);
  return holds(direction, hlo::decode_integer(dtype, a), hlo::decode_integer(dtype, b));
}

// The caller cuts the result to the type's width.
std::optional<uint64_t> on_integers(Opcode opcode, DType dtype, uint64_t a, uint64_t b) {
  using enum Opcode;
  const int64_t x = hlo::decode_integer(dtype, a);
  const int64_t y = hlo::decode_integer(dtype, b);
  const bool has_sign = is_signed(dtype);
  const bool is_less = has_sign ? x < y : a < b;
  const auto width = static_cast<uint64_t>(bit_width(dtype));
  switch (opcode) {
    case kAdd:
      return dtype == DType::kPred ? a | b : a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kNegate:
      return -a;
    case kAbs:
      return has_sign && x < 0 ? -a : a;
    case kSign:
      return has_sign && x < 0 ? -1 : std::min<uint64_t>(a, 1);
    case kDivide:
      if (b == 0) return -1;
      if (!has_sign) return a / b;
      return y == -1 ? -a : x / y;
    case kRemainder:
      if (b == 0) return a;
      if (!has_sign) return a % b;
      return y == -1 ? 0 : x % y;
    case kMaximum:
      return is_less ? b : a;
    case kMinimum:
      return is_less ? a : b;
    case kAnd:
      return a & b;
    case kOr:
      return a | b;
    case kXor:
      return a ^ b;
    case kNot:
      return dtype == DType::kPred ? a ^ 1 : ~a;
    case kShiftLeft:
      return b < width ? a << b : 0;
    case kShiftRightLogical:
      return b < width ? a >> b : 0;
    case kShiftRightArithmetic:
      return hlo::decode_integer(integer_type(bit_width(dtype), true), a) >> std::min(b, width - 1);
    case kPopulationCount:
      return std::popcount(a);
    case kClz:
      return width - std::bit_width(a);
    default:
      return std::nullopt;
  }
}

double larger(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? a : b;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

// Rounding these to a narrower type gives what computing in that type would.
std::optional<double> on_floats(Opcode opcode, double a, double b) {
  using enum Opcode;
  switch (opcode) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kRemainder:
      return std::fmod(a, b);
    case kMaximum:
      return larger(a, b);
    case kMinimum:
      return -larger(-a, -b);
    case kNegate:
      return -a;
    case kAbs:
      return std::abs(a);
    case kSign:
      return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case kFloor:
      return std::floor(a);
    case kCeil:
      return std::ceil(a);
    case kRoundNearestAfz:
      return std::round(a);
    case kRoundNearestEven:
      return std::nearbyint(a);
    case kSqrt:
      return std::sqrt(a);
    case kRsqrt:
      return 1 / std::sqrt(a);
    case kExp:
      return std::exp(a);
    case kExpm1:
      return std::expm1(a);
    case kLog:
      return std::log(a);
    case kLog1p:
      return std::log1p(a);
    case kPower:
      return std::pow(a, b);
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kTanh:
      return std::tanh(a);
    default:
      return std::nullopt;
  }
}

std::optional<uint64_t> arithmetic(Opcode opcode, DType dtype, uint64_t a, uint64_t b) {
  if (!is_float(dtype)) return on_integers(opcode, dtype, a, b);
  // These keep a denormal, which arithmetic on the compiling thread may flush.
  if (info(dtype).non_finite == NonFinite::kIeee) {
    const uint64_t sign = uint64_t{1} << (bit_width(dtype) - 1);
    if (opcode == Opcode::kAbs) return a & ~sign;
    if (opcode == Opcode::kNegate) return a ^ sign;
  }
  const std::optional<double> result =
      on_floats(opcode, hlo::decode_real(dtype, a), hlo::decode_real(dtype, b));
  if (!result) return std::nullopt;
  return hlo::encode_float(dtype, *result);
}

uint64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  const int magnitude_bits = bit_width(dtype) - (is_signed(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, magnitude_bits);
  if (value >= limit) return magnitude_bits == 0 ? 0 : ~uint64_t{0} >> (64 - magnitude_bits);
  if (is_signed(dtype)) return static_cast<int64_t>(std::max(value, -limit));
  return static_cast<uint64_t>(std::max(value, 0.0));
}

}  // namespace

std::optional<uint64_t> convert_scalar(DType from, DType to, uint64_t bits) {
  const double value = hlo::decode_real(from, bits);
  if (to == DType::kPred) return value != 0;
  if (is_integer(to)) return is_float(from) ? saturate(to, value) : hlo::decode_integer(from, bits);
  if (is_float(from) || to == DType::kF64) return hlo::encode_float(to, value);
  // Such an integer has been rounded once already.
  if (std::abs(value) >= 0x1p53) return std::nullopt;
  // Like a kernel, and like XLA, this takes an integer to a narrower float by way of f32.
  return hlo::encode_float(to, static_cast<float>(value));
}

std::optional<uint64_t> evaluate_scalar(const hlo::Instruction& instruction,
                                        const std::array<uint64_t, 3>& operands) {
  const DType dtype = instruction.operands().back()->shape.dtype;
  const auto [a, b, c] = operands;
  switch (instruction.opcode) {
    case Opcode::kSelect:
      return a != 0 ? b : c;
    case Opcode::kCompare:
      return compare(instruction.attributes, dtype, a, b);
    case Opcode::kConvert:
      return convert_scalar(dtype, instruction.shape.dtype, a);
    case Opcode::kIsFinite:
      return std::isfinite(hlo::decode_real(dtype, a));
    case Opcode::kClamp:
      return arithmetic(Opcode::kMinimum, dtype,
                        arithmetic(Opcode::kMaximum, dtype, a, b).value_or(0), c);
    default:
      return arithmetic(instruction.opcode, dtype, a, b);
  }
}

}  // namespace jaxe::passes
