#include "compiler/codegen/elemental/elementwise.h"

#include <limits>

#include "base/error.h"
#include "compiler/codegen/elemental/complex_math.h"
#include "compiler/codegen/elemental/integer_math.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/float_formats.h"

namespace jaxe::codegen {
namespace {

using hlo::Direction;
using hlo::Opcode;
using kernel::Value;

constexpr std::pair<Opcode, std::string_view> kFloatBuiltins[] = {
    {Opcode::kAbs, "fabs"},
    {Opcode::kAcos, "acos"},
    {Opcode::kAcosh, "acosh"},
    {Opcode::kAsin, "asin"},
    {Opcode::kAsinh, "asinh"},
    {Opcode::kAtan2, "atan2"},
    {Opcode::kAtanh, "atanh"},
    {Opcode::kCbrt, "cbrt"},
    {Opcode::kCeil, "ceil"},
    {Opcode::kCos, "cos"},
    {Opcode::kCosh, "cosh"},
    {Opcode::kErf, "erf"},
    {Opcode::kExp, "exp"},
    {Opcode::kExp2, "exp2"},
    {Opcode::kExpm1, "expm1"},
    {Opcode::kFloor, "floor"},
    {Opcode::kFma, "fma"},
    {Opcode::kLog, "log"},
    {Opcode::kLog1p, "log1p"},
    {Opcode::kLog2, "log2"},
    {Opcode::kRemainder, "fmod"},
    {Opcode::kRoundNearestAfz, "round"},
    {Opcode::kRoundNearestEven, "rint"},
    {Opcode::kSin, "sin"},
    {Opcode::kSinh, "sinh"},
    {Opcode::kSqrt, "sqrt"},
    {Opcode::kTan, "tan"},
};

// NaN wins, and +0 is greater than -0.
Value float_extreme(bool is_maximum, Value a, Value b) {
  // A constant goes first, so that the tests on it reduction away.
  if (b.constant_bits()) std::swap(a, b);
  const Value either = is_maximum ? max(a, b) : min(a, b);
  const Value tie = is_maximum ? as_unsigned(a) & as_unsigned(b) : as_unsigned(a) | as_unsigned(b);
  return select(a != a, a, select(a == b, bitcast(tie, a.scalar()), either));
}

// The built-in can lose the sign of a result that it flushes to zero.
Value float_power(Value base, Value exponent) {
  const auto is_whole = [](Value x) { return kernel::call("rint", {x}) == x; };
  const Value is_odd = is_whole(exponent) & ~is_whole(exponent * 0.5);
  const Value power = kernel::call("pow", {base, exponent});
  return select(is_odd, kernel::call("copysign", {power, base}), power);
}

// The built-in's error differs between processors, and may reach 5 ulps.
Value float_tanh(Value x) {
  // Chebyshev fits of (tanh(x) / x - 1) / x^2 in x^2, up to the seam.
  constexpr double kSeam = 0.625;
  static const std::vector<double> kSingle{-0.006096714165908197, 0.020997178999074752,
                                           -0.05385090957851358, 0.13332769736976327,
                                           -0.33333328944134255};
  static const std::vector<double> kDouble{
      -1.724487449484433e-05, 7.959955735264808e-05, -0.00023077616269519857, 0.0005874372860094381,
      -0.001455309297534642,  0.0035920589774734554, -0.008863229830925709,   0.021869488260559115,
      -0.05396825396139557,   0.13333333333326658,   -0.3333333333333332};
  const std::vector<double>& fit = x.scalar() == DType::kF32 ? kSingle : kDouble;
  const Value size = kernel::call("fabs", {x});
  const Value square = size * size;
  Value series = like(x, fit[0]);
  for (size_t i = 1; i < fit.size(); ++i) series = multiply_add(series, square, like(x, fit[i]));
  const Value near_zero = multiply_add(series * square, size, size);
  const Value beyond = 1 - 2 / (kernel::call("exp", {size + size}) + 1);
  return kernel::call("copysign", {select(size < kSeam, near_zero, beyond), x});
}

Value apply_float(Opcode opcode, const std::vector<Value>& operands) {
  for (const auto& [candidate, callee] : kFloatBuiltins) {
    if (candidate == opcode) return call(callee, operands);
  }
  const Value a = operands.front();
  const Value b = operands.back();
  switch (opcode) {
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kNegate:
      return -a;
    case Opcode::kMaximum:
      return float_extreme(true, a, b);
    case Opcode::kMinimum:
      return float_extreme(false, a, b);
    case Opcode::kPower:
      return float_power(a, b);
    case Opcode::kSign:
      return select(a > 0, 1, select(a < 0, -1, a));
    case Opcode::kTanh:
      return float_tanh(a);
    case Opcode::kLogistic:
      return 1 / (1 + kernel::call("exp", {-a}));
    // The built-in rounds differently as a scalar and as a vector.
    case Opcode::kRsqrt:
      return 1 / kernel::call("sqrt", {a});
    default:
      unimplemented(name_of(opcode), " is not defined on floats");
  }
}

Value apply_pred(Opcode opcode, Value a, Value b) {
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kOr:
    case Opcode::kMaximum:
      return a | b;
    case Opcode::kMultiply:
    case Opcode::kAnd:
    case Opcode::kMinimum:
      return a & b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kNot:
      return ~a;
    default:
      unimplemented(name_of(opcode), " is not defined on booleans");
  }
}

Value widened(const Number& number) {
  return convert(number, kernel::arithmetic_type(number.dtype)).value;
}

Value compare_values(Direction direction, Value a, Value b) {
  switch (direction) {
    case Direction::kEq:
      return a == b;
    case Direction::kNe:
      return a != b;
    case Direction::kLt:
      return a < b;
    case Direction::kLe:
      return a <= b;
    case Direction::kGt:
      return a > b;
    default:
      return a >= b;
  }
}

// Complex numbers are ordered by their real parts first.
Value compare(Direction direction, bool total_order, const Number& a, const Number& b) {
  if (is_complex(a.dtype)) {
    return select(a.value == b.value, compare_values(direction, a.imaginary, b.imaginary),
                  compare_values(direction, a.value, b.value));
  }
  if (a.dtype == DType::kPred)
    return compare_values(direction, convert(a.value, DType::kS32), convert(b.value, DType::kS32));
  if (total_order && is_float(a.dtype))
    return compare_values(direction, total_order_key(a), total_order_key(b));
  return compare_values(direction, widened(a), widened(b));
}

Number reduce_precision(const hlo::Attributes& attributes, const Number& number) {
  // The formats without infinities are rounded as f32.
  const DType format =
      info(number.dtype).non_finite == NonFinite::kIeee ? number.dtype : DType::kF32;
  const Value bits = kernel::reduce_precision(to_bits(convert(number, format)), format,
                                              attributes.exponent_bits, attributes.mantissa_bits);
  return convert(from_bits(format, bits), number.dtype);
}

}  // namespace

Number elementwise(Opcode opcode, const Numbers& operands) {
  const Number& a = operands.front();
  const Number& b = operands.back();
  const DType dtype = a.dtype;
  if (opcode == Opcode::kClamp) {
    return elementwise(Opcode::kMinimum,
                       {elementwise(Opcode::kMaximum, {operands[0], operands[1]}), operands[2]});
  }
  if (is_complex(dtype)) {
    if (opcode != Opcode::kMaximum && opcode != Opcode::kMinimum)
      return apply_complex(opcode, operands);
    const Direction wins = opcode == Opcode::kMaximum ? Direction::kGt : Direction::kLt;
    return select(compare(wins, false, a, b), a, b);
  }
  if (dtype == DType::kPred) return {dtype, apply_pred(opcode, a.value, b.value)};
  if (is_integer(dtype)) return apply_integer(opcode, operands);
  std::vector<Value> values;
  for (const Number& operand : operands) values.push_back(widened(operand));
  return convert(Number{kernel::arithmetic_type(dtype), apply_float(opcode, values)}, dtype);
}

Number elementwise(const hlo::Instruction& instruction, const Numbers& operands) {
  const hlo::Attributes& attributes = instruction.attributes;
  const DType dtype = instruction.shape.dtype;
  const Number& a = operands[0];
  switch (instruction.opcode) {
    case Opcode::kCompare:
      return {dtype, compare(attributes.direction, attributes.total_order, a, operands[1])};
    case Opcode::kSelect:
      return select(a.value, operands[1], operands[2]);
    case Opcode::kConvert:
      return convert(a, dtype);
    case Opcode::kComplex:
      return {dtype, a.value, operands[1].value};
    case Opcode::kReal:
      return {dtype, a.value};
    case Opcode::kImag:
      return is_complex(a.dtype) ? Number{dtype, a.imaginary} : zero(a.value.builder(), dtype);
    case Opcode::kIsFinite:
      return {dtype, kernel::call("fabs", {widened(a)}) < std::numeric_limits<double>::infinity()};
    case Opcode::kReducePrecision:
      return reduce_precision(attributes, a);
    default: {
      // Arithmetic may be asked for in another precision than that of its operands.
      Numbers converted = operands;
      const bool changes_kind = is_complex(a.dtype) != is_complex(dtype);
      for (Number& operand : converted) operand = changes_kind ? operand : convert(operand, dtype);
      return elementwise(instruction.opcode, converted);
    }
  }
}

Value sort_key(const Number& number) {
  if (number.dtype == DType::kPred) return convert(number.value, DType::kU8);
  if (is_unsigned(number.dtype)) return number.value;
  const Value key = as_unsigned(is_float(number.dtype) ? total_order_key(number) : number.value);
  return key ^ (uint64_t{1} << (bit_width(key.scalar()) - 1));
}

}  // namespace jaxe::codegen
