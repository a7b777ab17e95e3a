// Operators on kernel values, with the meaning that they have in C. A scalar beside a vector is
// repeated in every lane, and a plain number takes the type of the value beside it.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

template <typename T>
concept PlainNumber = std::is_arithmetic_v<T>;

// A scalar constant of the same kind as `model`.
template <PlainNumber T>
Value like(Value model, T number) {
  const DType scalar = model.scalar();
  return is_float(scalar) ? model.builder().real(scalar, static_cast<double>(number))
                          : model.builder().integer(scalar, static_cast<int64_t>(number));
}

Value operand(Value of, size_t i);
// Of a constant, or of a vector that repeats one.
std::optional<int64_t> uniform_bits(Value value);

Value binary(Op op, Value a, Value b);

#define JAXE_VALUE_OPERATOR(symbol, expression)                         \
  inline Value operator symbol(Value a, Value b) { return expression; } \
  template <PlainNumber T>                                              \
  Value operator symbol(Value a, T b) {                                 \
    return a symbol like(a, b);                                         \
  }                                                                     \
  template <PlainNumber T>                                              \
  Value operator symbol(T a, Value b) {                                 \
    return like(b, a) symbol b;                                         \
  }
JAXE_VALUE_OPERATOR(+, binary(Op::kAdd, a, b))
JAXE_VALUE_OPERATOR(-, binary(Op::kSubtract, a, b))
JAXE_VALUE_OPERATOR(*, binary(Op::kMultiply, a, b))
JAXE_VALUE_OPERATOR(/, binary(Op::kDivide, a, b))
JAXE_VALUE_OPERATOR(%, binary(Op::kRemainder, a, b))
JAXE_VALUE_OPERATOR(&, binary(Op::kAnd, a, b))
JAXE_VALUE_OPERATOR(|, binary(Op::kOr, a, b))
JAXE_VALUE_OPERATOR(^, binary(Op::kXor, a, b))
JAXE_VALUE_OPERATOR(<<, binary(Op::kShiftLeft, a, b))
JAXE_VALUE_OPERATOR(>>, binary(Op::kShiftRight, a, b))
JAXE_VALUE_OPERATOR(<, binary(Op::kLess, a, b))
JAXE_VALUE_OPERATOR(<=, binary(Op::kLessEqual, a, b))
JAXE_VALUE_OPERATOR(>, binary(Op::kLess, b, a))
JAXE_VALUE_OPERATOR(>=, binary(Op::kLessEqual, b, a))
JAXE_VALUE_OPERATOR(==, binary(Op::kEqual, a, b))
JAXE_VALUE_OPERATOR(!=, binary(Op::kNotEqual, a, b))
#undef JAXE_VALUE_OPERATOR

// Logical on preds, bitwise on integers.
Value operator~(Value a);
Value operator-(Value a);

Value select(Value condition, Value if_true, Value if_false);
template <PlainNumber T>
Value select(Value condition, T if_true, Value if_false) {
  return select(condition, like(if_false, if_true), if_false);
}
// These three give no thought to NaN.
inline Value min(Value a, Value b) { return select(a < b, a, b); }
inline Value max(Value a, Value b) { return select(a > b, a, b); }
Value clamp(Value value, Range range);

// A float must fit the integer type that it is converted to.
Value convert(Value value, DType scalar);
// The 32-bit integer that was converted to these bytes, if that is seen to have lost nothing.
Value before_narrowing(Value value);
Value bitcast(Value value, DType scalar);
// The same bytes, in as many lanes of `scalar` as they fill.
Value reinterpret(Value value, DType scalar);
// A vector of narrow integers as u32s, if it fills some. GPUs move and select those whole, where
// they would take each narrow lane by itself.
Value in_words(Value value);
Value as_unsigned(Value value);
Value as_signed(Value value);
// An OpenCL built-in whose arguments and result have one type.
Value call(std::string_view callee, std::vector<Value> arguments);
// Fused for floats, and wrapping for integers.
Value multiply_add(Value a, Value b, Value c);

Value splat(Value value, int lanes);
Value make_vector(std::span<const Value> lanes);
// Lanes of `a` followed by `b`.
Value shuffle(Value a, Value b, std::vector<int> picks);
// `count` neighbouring lanes; a scalar stands for a vector of any width.
Value take_lanes(Value value, int first, int count = 1);
// Of two values of one type.
Value concatenate(Value a, Value b);
// Of a square, given as its rows.
std::vector<Value> transpose(std::vector<Value> vectors);

}  // namespace jaxe::kernel
