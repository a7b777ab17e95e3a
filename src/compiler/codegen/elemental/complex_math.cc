#include "compiler/codegen/elemental/complex_math.h"

#include <limits>
#include <numbers>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {
namespace {

using hlo::Opcode;
using kernel::call;
using kernel::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Complex {
  Value re;
  Value im;
};

Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
Complex operator-(Complex a) { return {-a.re, -a.im}; }
Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
Complex operator*(Complex a, double factor) { return {a.re * factor, a.im * factor}; }
Complex times_i(Complex a) { return {-a.im, a.re}; }
Complex over_i(Complex a) { return {a.im, -a.re}; }
Complex real_like(Complex model, double value) {
  return {like(model.re, value), like(model.re, 0)};
}

Complex choose(Value condition, Complex a, Complex b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Value magnitude(Value x) { return call("fabs", {x}); }
Value with_sign_of(Value size, Value sign) { return call("copysign", {size, sign}); }
Value is_infinite(Value x) { return magnitude(x) == kInfinity; }
Value is_finite(Complex z) { return (magnitude(z.re) < kInfinity) & (magnitude(z.im) < kInfinity); }
Value is_infinite(Complex z) { return is_infinite(z.re) | is_infinite(z.im); }
Value is_zero(Complex z) { return (z.re == 0) & (z.im == 0); }
Value modulus(Complex z) { return call("hypot", {z.re, z.im}); }

// Where an infinite number points: parts of 0 or 1, with their signs.
Complex heading(Complex z) {
  const auto part = [](Value x) { return with_sign_of(convert(is_infinite(x), x.scalar()), x); };
  return {part(z.re), part(z.im)};
}

// Smith's method, and then C's rules for the zeros and infinities that it turns into NaN.
Complex operator/(Complex a, Complex b) {
  const Value is_wide = magnitude(b.re) >= magnitude(b.im);
  const Complex top = choose(is_wide, a, over_i(a));
  const Complex bottom = choose(is_wide, b, over_i(b));
  const Value ratio = bottom.im / bottom.re;
  const Value scale = bottom.re + bottom.im * ratio;
  const Complex plain{(top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale};

  const Value signed_infinity = with_sign_of(like(b.re, kInfinity), b.re);
  const Complex far = heading(b);
  Complex special =
      choose(is_finite(a) & is_infinite(b), a * Complex{far.re, -far.im} * 0.0, plain);
  special =
      choose(is_infinite(a) & is_finite(b), heading(a) * Complex{b.re, -b.im} * kInfinity, special);
  special = choose(is_zero(b), {signed_infinity * a.re, signed_infinity * a.im}, special);
  return choose((plain.re != plain.re) & (plain.im != plain.im), special, plain);
}

// exp(x) * factor, which is finite for a small factor even where exp(x) is not.
Value scaled_by_exp(Value x, Value factor) {
  const Value whole = call("exp", {x});
  const Value half = call("exp", {x * 0.5});
  return select(factor == 0, factor,
                select(whole == kInfinity, half * factor * half, whole * factor));
}

Complex exponential(Complex z) {
  const Complex result{scaled_by_exp(z.re, call("cos", {z.im})),
                       scaled_by_exp(z.re, call("sin", {z.im}))};
  return choose(z.re == -kInfinity, real_like(z, 0), result);
}

Complex exponential_minus_one(Complex z) {
  const Value half_sine = call("sin", {z.im * 0.5});
  const Value near = call("expm1", {z.re}) * call("cos", {z.im}) - 2 * half_sine * half_sine;
  const Complex whole = exponential(z);
  // Unlike exp, and like NumPy's, this has no limit at minus infinity without an angle.
  return choose((z.re == -kInfinity) & (half_sine != half_sine), {half_sine, half_sine},
                {select(magnitude(z.re) < 1, near, whole.re - 1), whole.im});
}

Complex logarithm(Complex z) {
  const Value larger = max(magnitude(z.re), magnitude(z.im));
  const Value smaller = min(magnitude(z.im), magnitude(z.re));
  const Value ratio = select(larger == smaller, 1, smaller / larger);
  const Value size = call("log", {larger}) + 0.5 * call("log1p", {ratio * ratio});
  const Value has_nan = (z.re != z.re) | (z.im != z.im);
  return {select(is_infinite(z), kInfinity, select(has_nan, z.re + z.im, size)),
          call("atan2", {z.im, z.re})};
}

Complex logarithm_of_one_plus(Complex z) {
  const Complex whole = logarithm({z.re + 1, z.im});
  const Value near = 0.5 * call("log1p", {call("fma", {z.im, z.im, z.re * (2 + z.re)})});
  return {select(modulus(z) < 0.5, near, whole.re), whole.im};
}

Complex square_root(Complex z) {
  // Scaling by a square keeps the sum below from overflowing, or from losing a tiny number.
  const Value is_large = max(magnitude(z.re), magnitude(z.im)) > 1;
  const Value scale = select(is_large, 0.25, like(z.re, 4));
  const Value sum = magnitude(z.re) * scale + modulus({z.re * scale, z.im * scale});
  const Value larger = call("sqrt", {sum * 0.5}) * select(is_large, 2, like(z.re, 0.5));
  const Value smaller = magnitude(z.im) / (2 * larger);
  Complex root = choose(z.re >= 0, {larger, smaller}, {smaller, larger});
  root = choose(is_zero(z), real_like(z, 0), root);
  root = choose(is_infinite(z.im), {magnitude(z.im), z.im}, root);
  return {root.re, with_sign_of(root.im, z.im)};
}

Complex reciprocal_square_root(Complex z) {
  const Complex root = square_root(z);
  const Value size = modulus(root);
  const Complex plain{root.re / size / size, -root.im / size / size};
  const Complex at_zero{like(z.re, kInfinity), plain.im};
  return choose(is_infinite(z), {like(z.re, 0), with_sign_of(like(z.re, 0), -z.im)},
                choose(is_zero(z), at_zero, plain));
}

Complex power(Complex base, Complex exponent) {
  const Value size = modulus(base);
  const Value angle = call("atan2", {base.im, base.re});
  const Value length = call("pow", {size, exponent.re}) * call("exp", {-exponent.im * angle});
  const Value turn =
      exponent.re * angle + select(exponent.im == 0, 0, exponent.im * call("log", {size}));
  Complex result{length * call("cos", {turn}),
                 select(turn == 0, turn, length * call("sin", {turn}))};
  result = choose(is_zero(base) & (exponent.re > 0), real_like(base, 0), result);
  return choose(is_zero(exponent) | ((base.re == 1) & (base.im == 0)), real_like(base, 1), result);
}

// cosh(x) * factor or sinh(x) * factor, without overflowing before the product does.
Value scaled_by_hyperbolic(std::string_view function, Value x, Value factor) {
  const Value sign = function == "sinh" ? with_sign_of(like(x, 1), x) : like(x, 1);
  const Value large = scaled_by_exp(magnitude(x), factor * sign * 0.5);
  return select(magnitude(x) < 40, call(function, {x}) * factor, large);
}

Complex hyperbolic_sine(Complex z) {
  return {scaled_by_hyperbolic("sinh", z.re, call("cos", {z.im})),
          scaled_by_hyperbolic("cosh", z.re, call("sin", {z.im}))};
}

Complex hyperbolic_cosine(Complex z) {
  return {scaled_by_hyperbolic("cosh", z.re, call("cos", {z.im})),
          scaled_by_hyperbolic("sinh", z.re, call("sin", {z.im}))};
}

Complex hyperbolic_tangent(Complex z) {
  const Value sine = call("sin", {z.im});
  const Value cosine = call("cos", {z.im});
  const Value odd = call("sinh", {z.re});
  const Value bottom = odd * odd + cosine * cosine;
  const Complex near{odd * call("cosh", {z.re}) / bottom, sine * cosine / bottom};
  const Value fading = 4 * sine * cosine * call("exp", {-2 * magnitude(z.re)});
  const Value rest = select(is_infinite(z.re), 0, fading);
  const Complex far{select(rest != rest, rest, with_sign_of(like(z.re, 1), z.re)), rest};
  const Complex result = choose(magnitude(z.re) > 20, far, near);
  return {result.re, select(z.im == 0, z.im, result.im)};
}

// Kahan's formulas, in terms of the roots of 1 - z and 1 + z.
Complex arcsine(Complex z) {
  const Complex a = square_root({1 - z.re, -z.im});
  const Complex b = square_root({1 + z.re, z.im});
  return {call("atan2", {z.re, a.re * b.re - a.im * b.im}),
          call("asinh", {a.re * b.im - a.im * b.re})};
}

Complex arccosine(Complex z) {
  const Complex a = square_root({1 - z.re, -z.im});
  const Complex b = square_root({1 + z.re, z.im});
  return {2 * call("atan2", {a.re, b.re}), call("asinh", {b.re * a.im - b.im * a.re})};
}

Complex inverse_hyperbolic_cosine(Complex z) {
  const Complex angle = arccosine(z);
  return {magnitude(angle.im), with_sign_of(angle.re, z.im)};
}

Complex direction(Complex z) {
  const Value size = modulus(z);
  return choose(size == 0, z, {z.re / size, z.im / size});
}

Complex compute(Opcode opcode, Complex a, Complex b) {
  const Complex one = real_like(a, 1);
  switch (opcode) {
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return {a.re - b.re, a.im - b.im};
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kNegate:
      return -a;
    case Opcode::kSign:
      return direction(a);
    case Opcode::kExp:
      return exponential(a);
    case Opcode::kExp2:
      return exponential(a * std::numbers::ln2);
    case Opcode::kExpm1:
      return exponential_minus_one(a);
    case Opcode::kLog:
      return logarithm(a);
    case Opcode::kLog2:
      return logarithm(a) * std::numbers::log2e;
    case Opcode::kLog1p:
      return logarithm_of_one_plus(a);
    case Opcode::kLogistic:
      return one / (one + exponential(-a));
    case Opcode::kSqrt:
      return square_root(a);
    case Opcode::kRsqrt:
      return reciprocal_square_root(a);
    case Opcode::kCbrt:
      return power(a, real_like(a, 1.0 / 3));
    case Opcode::kPower:
      return power(a, b);
    case Opcode::kSinh:
      return hyperbolic_sine(a);
    case Opcode::kCosh:
      return hyperbolic_cosine(a);
    case Opcode::kTanh:
      return hyperbolic_tangent(a);
    case Opcode::kSin:
      return over_i(hyperbolic_sine(times_i(a)));
    case Opcode::kCos:
      return hyperbolic_cosine(times_i(a));
    case Opcode::kTan:
      return over_i(hyperbolic_tangent(times_i(a)));
    case Opcode::kAsin:
      return arcsine(a);
    case Opcode::kAcos:
      return arccosine(a);
    case Opcode::kAsinh:
      return over_i(arcsine(times_i(a)));
    case Opcode::kAcosh:
      return inverse_hyperbolic_cosine(a);
    case Opcode::kAtanh:
      return (logarithm_of_one_plus(a) + -logarithm_of_one_plus(-a)) * 0.5;
    case Opcode::kAtan2:
      return over_i(logarithm((b + times_i(a)) / square_root(a * a + b * b)));
    default:
      unimplemented(name_of(opcode), " is not defined on complex numbers");
  }
}

}  // namespace

kernel::Number apply_complex(Opcode opcode, const kernel::Numbers& operands) {
  const DType dtype = operands[0].dtype;
  const auto operand = [&](size_t i) {
    const kernel::Number& number = operands[std::min(i, operands.size() - 1)];
    return Complex{number.value, number.imaginary};
  };
  if (opcode == Opcode::kAbs) return {component_type(dtype), modulus(operand(0))};
  const Complex result = opcode == Opcode::kFma ? operand(0) * operand(1) + operand(2)
                                                : compute(opcode, operand(0), operand(1));
  return {dtype, result.re, result.im};
}

}  // namespace jaxe::codegen
