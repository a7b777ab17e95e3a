#include "compiler/codegen/elemental/integer_math.h"

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/nibbles.h"

namespace jaxe::codegen {
namespace {

using hlo::Opcode;
using kernel::Number;
using kernel::Value;

// x / 0 has all bits set and x % 0 is x. The least value over -1 is itself, with no remainder.
Value divide(bool wants_remainder, Value a, Value b) {
  Value is_unsafe = b == 0;
  if (is_signed(a.scalar())) {
    is_unsafe = is_unsafe | ((a == uint64_t{1} << (bit_width(a.scalar()) - 1)) & (b == -1));
  }
  const Value divisor = select(is_unsafe, 1, b);
  return wants_remainder ? select(b == 0, a, a % divisor) : select(b == 0, -1, a / divisor);
}

Value power(const Number& base, const Number& exponent) {
  kernel::Builder& builder = base.value.builder();
  const int lanes = kernel::widest({base, exponent});
  const Value x = as_unsigned(base.value);
  const kernel::Variable result(like(x, 1), lanes);
  const kernel::Variable square(x, lanes);
  const kernel::Variable bits(as_unsigned(exponent.value), lanes);
  builder.loop(bit_width(base.dtype), [&](const kernel::Index&) {
    const Value factor = square.get();
    result.set(result.get() * select((bits.get() & 1) == 0, 1, factor));
    square.set(factor * factor);
    bits.set(bits.get() >> 1);
  });
  if (!is_signed(base.dtype)) return result.get();
  // A negative power is a fraction, except of 1 and -1.
  return select((exponent.value < 0) & (base.value != 1) & (base.value != -1), 0, result.get());
}

// Shifts by the width or more, or by a negative amount, move every bit out.
Value shift(Opcode opcode, const Number& number, const Number& distance) {
  const int width = bit_width(number.dtype);
  const Value bits = to_bits(number);
  const Value count = to_bits(distance);
  if (opcode == Opcode::kShiftRightArithmetic) {
    const Value extended = from_bits(integer_type(width, true), bits).value;
    return extended >> as_signed(min(count, like(count, width - 1)));
  }
  if (opcode == Opcode::kShiftLeft) {
    if (const Value top = nibble_at_top(number.value, count); top.is_set()) return top;
  }
  const Value shifted = opcode == Opcode::kShiftLeft ? bits << count : bits >> count;
  return select(count >= width, 0, shifted);
}

Value compute(Opcode opcode, const Number& left, const Number& right) {
  const Value a = left.value;
  const Value b = right.value;
  const int spare_bits = bit_width(a.scalar()) - bit_width(left.dtype);
  switch (opcode) {
    case Opcode::kAdd:
      return as_unsigned(a) + as_unsigned(b);
    case Opcode::kSubtract:
      return as_unsigned(a) - as_unsigned(b);
    case Opcode::kMultiply:
      return as_unsigned(a) * as_unsigned(b);
    case Opcode::kNegate:
      return 0 - as_unsigned(a);
    case Opcode::kAbs:
      return select(a < 0, 0 - as_unsigned(a), as_unsigned(a));
    case Opcode::kSign:
      return select(a > 0, 1, select(a < 0, -1, a));
    case Opcode::kDivide:
      return divide(false, a, b);
    case Opcode::kRemainder:
      return divide(true, a, b);
    case Opcode::kMulhi:
      return spare_bits > 0 ? (a * b) >> bit_width(left.dtype) : kernel::call("mul_hi", {a, b});
    case Opcode::kPower:
      return power(left, right);
    case Opcode::kMaximum:
      return max(a, b);
    case Opcode::kMinimum:
      return min(a, b);
    case Opcode::kAnd:
      return a & b;
    case Opcode::kOr:
      return a | b;
    case Opcode::kXor:
      return a ^ b;
    case Opcode::kNot:
      return ~a;
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical:
      return shift(opcode, left, right);
    case Opcode::kClz:
      return kernel::call("clz", {to_bits(left)}) - spare_bits;
    case Opcode::kPopulationCount:
      return kernel::call("popcount", {to_bits(left)});
    default:
      unimplemented(name_of(opcode), " is not defined on integers");
  }
}

}  // namespace

Number apply_integer(Opcode opcode, const kernel::Numbers& operands) {
  return from_bits(operands[0].dtype, compute(opcode, operands.front(), operands.back()));
}

}  // namespace jaxe::codegen
