#include "compiler/codegen/elemental/butterfly.h"

#include "base/root_of_unity.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/kernel/arithmetic.h"

namespace jaxe::codegen {
namespace {

// Real inputs and padding bring zeros, with which the OpenCL compiler may not take short cuts.
bool is_zero(Value a) { return a.constant_bits() == 0; }

// total + a * factor
Value add_multiple(Value total, Value a, double factor) {
  if (factor == 0 || is_zero(a)) return total;
  if (is_zero(total)) return factor == 1 ? a : a * factor;
  if (std::abs(factor) == 1) return factor == 1 ? total + a : total - a;
  return multiply_add(a, like(a, factor), total);
}

Number add_multiple(const Number& total, const Number& a, std::complex<double> factor) {
  const auto both = [](Value sum, Value x, double of_x, Value y, double of_y) {
    return add_multiple(add_multiple(sum, x, of_x), y, of_y);
  };
  return {total.dtype, both(total.value, a.value, factor.real(), a.imaginary, -factor.imag()),
          both(total.imaginary, a.imaginary, factor.real(), a.value, factor.imag())};
}

Number times(const Number& a, std::complex<double> factor) {
  return add_multiple(zero(a.value.builder(), a.dtype), a, factor);
}

// Inputs j and n - j meet conjugate roots, and so do outputs k and n - k.
Numbers transform_prime(const Numbers& x, int sign) {
  const int64_t n = std::ssize(x);
  if (n == 2) return {add_multiple(x[0], x[1], 1), add_multiple(x[0], x[1], -1)};
  Numbers y(n);
  for (int64_t k = 0; k <= n / 2; ++k) {
    Number even = x[0];
    Number odd = zero(x[0].value.builder(), x[0].dtype);
    for (int64_t j = 1; j <= n / 2; ++j) {
      const std::complex<double> root = root_of_unity(sign * j * k, n);
      even = add_multiple(even, add_multiple(x[j], x[n - j], 1), root.real());
      odd = add_multiple(odd, add_multiple(x[j], x[n - j], -1), root.imag());
    }
    y[(n - k) % n] = add_multiple(even, odd, {0, -1});
    y[k] = add_multiple(even, odd, {0, 1});
  }
  return y;
}

}  // namespace

// Decimation in time.
Numbers butterfly(int64_t n, int sign, const std::function<Number(int64_t)>& input) {
  if (n == 1) return {input(0)};
  int64_t prime = 2;
  while (n % prime != 0) ++prime;
  const int64_t rest = n / prime;
  std::vector<Numbers> parts;
  for (int64_t first = 0; first < prime; ++first)
    parts.push_back(butterfly(rest, sign, [&](int64_t j) { return input(first + j * prime); }));
  Numbers y(n);
  for (int64_t k = 0; k < rest; ++k) {
    Numbers turned;
    for (int64_t i = 0; i < prime; ++i)
      turned.push_back(times(parts[i][k], root_of_unity(sign * i * k, n)));
    const Numbers outputs = transform_prime(turned, sign);
    for (int64_t i = 0; i < prime; ++i) y[k + i * rest] = outputs[i];
  }
  return y;
}

Box transforms_in(const FusionContext& context) {
  Box box = context.box;
  box.dims.back() = 1;
  return box;
}

void compute_butterfly(const FusionContext& context, const Indices& index, const Tail& tail) {
  const hlo::Instruction& fft = context.hero();
  const int64_t length = fft.shape.dims.back();
  const bool is_inverse = fft.attributes.fft_type == FftType::kInverse;
  std::vector<Indices> indices(length, index);
  for (int64_t i = 0; i < length; ++i) indices[i].back() = i;
  std::vector<Numbers> results;
  for (const Number& output : butterfly(length, is_inverse ? 1 : -1, [&](int64_t i) {
         return context.values.at(*fft.operand(0), indices[i]);
       })) {
    results.push_back({is_inverse ? times(output, 1 / static_cast<double>(length)) : output});
  }
  context.emit_epilogue(indices, results, tail);
}

}  // namespace jaxe::codegen
