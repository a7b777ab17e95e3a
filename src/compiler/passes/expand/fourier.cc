// Cooley and Tukey's decimation in frequency. A length of radix * rest takes short transforms over
// inputs that lie `rest` apart, turns their results, and goes on with transforms of length `rest`.
// Each short transform's outputs join the last dimension as its slowest part, which leaves the
// final outputs in their natural order. Large prime factors take Bluestein's detour.
#include "compiler/passes/expand/fourier.h"

#include <bit>
#include <cmath>

#include "base/root_of_unity.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/short_fft.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

using Complex = std::complex<double>;

// A prime too long for the registers is a matmul up to this length.
constexpr int64_t kLargestRadix = 128;
constexpr int64_t kLargestTable = int64_t{1} << 16;

struct Fourier {
  int64_t length = 0;       // an input that is shorter continues with zeros
  bool is_inverse = false;  // and then divided by the length
  bool is_real = false;     // its input has no imaginary parts
};

int sign_of(const Fourier& transform) { return transform.is_inverse ? 1 : -1; }

Value table(Value like, int64_t rows, int64_t columns,
            const std::function<Complex(int64_t, int64_t)>& entry) {
  const DType part = component_type(like.dtype());
  std::string literal;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const Complex value = entry(i / columns, i % columns);
    for (const double real : {value.real(), value.imag()})
      hlo::append_bits(literal, part, hlo::encode_float(part, real));
  }
  return constant(like, Shape::array(like.dtype(), {rows, columns}), std::move(literal));
}

int64_t divisor_nearest(int64_t number, double wanted, int64_t largest) {
  const auto distance = [&](int64_t divisor) {
    return std::abs(std::log(static_cast<double>(divisor) / wanted));
  };
  int64_t best = 1;
  for (int64_t divisor = 2; divisor <= std::min(number, largest); ++divisor) {
    if (number % divisor == 0 && (best == 1 || distance(divisor) < distance(best))) best = divisor;
  }
  return best;
}

// As few passes as local memory allows, of about equal radices. Where the points of a line lie
// `inner` apart, a work-group takes several neighbouring lines, to use whole cache lines.
int64_t radix_for(int64_t length, int64_t inner, DType dtype) {
  constexpr int64_t kLinesInGroup = 16;
  const int64_t room = hlo::longest_local_fft(dtype);
  const int64_t smooth = hlo::smooth_part(length);
  if (smooth == 1) return divisor_nearest(length, 1, kLargestRadix);
  if (smooth == length && length * std::min(inner, kLinesInGroup / 2) <= room) return length;
  const int64_t longest = room / kLinesInGroup;
  const auto size = static_cast<double>(smooth);
  const double passes = std::ceil(std::log2(size) / std::log2(static_cast<double>(longest)));
  return divisor_nearest(smooth, std::pow(size, 1 / passes), longest);
}

bool has_only_small_factors(int64_t length) {
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

// Along the last dimension.
Value short_transform(Value x, const Fourier& transform) {
  const int64_t radix = x.size(-1);
  if (hlo::smooth_part(radix) == radix) {
    const auto type = transform.is_inverse ? FftType::kInverse : FftType::kForward;
    return build(x, Opcode::kFft, {x}, {.fft_type = type, .fft_lengths = {radix}});
  }
  const double divisor = transform.is_inverse ? static_cast<double>(radix) : 1;
  const Value matrix = table(x, radix, radix, [&](int64_t input, int64_t output) {
    return root_of_unity(sign_of(transform) * input * output, radix) / divisor;
  });
  return dot(x, matrix, {{x.rank() - 1}, {0}});
}

// As [position among the rest, output]. A large table is a product of two small ones.
Value turns(Value like, const Fourier& transform, int64_t radix) {
  const int64_t rest = transform.length / radix;
  const auto every = [&](int64_t step, int64_t count) {
    return table(like, count, radix, [&](int64_t position, int64_t output) {
      return root_of_unity(sign_of(transform) * output * position * step, transform.length);
    });
  };
  if (transform.length <= kLargestTable) return every(1, rest);
  const int64_t fine = divisor_nearest(rest, std::sqrt(rest), kLargestTable);
  const Dims dims = {rest / fine, fine, radix};
  return reshape(
      broadcast(every(fine, dims[0]), dims, {0, 2}) * broadcast(every(1, fine), dims, {1, 2}),
      {rest, radix});
}

// Gives all outputs. The barrier keeps each pass's order of elements from being simplified away.
// For a real input, what follows the second half of the first pass's outputs mirrors the first.
Value run_passes(Value x, const Fourier& transform) {
  if (transform.length == 1) return x;
  const int64_t radix = radix_for(transform.length, x.size(2), x.dtype());
  const int64_t rest = transform.length / radix;
  const int64_t outer = x.size(0);
  const int64_t inner = x.size(2);
  x = reshape(pad_in_dim(x, 1, 0, transform.length - x.size(1)), {outer, radix, rest, inner});
  x = short_transform(transpose(x, {0, 2, 3, 1}), transform);
  x = build(x, Opcode::kOptimizationBarrier, {transpose(x, {0, 1, 3, 2})});
  if (rest > 1) {
    const int64_t kept = transform.is_real ? radix / 2 + 1 : radix;
    x = slice_in_dim(x, 2, 0, kept);
    x = x * broadcast(slice_in_dim(turns(x, transform, radix), 1, 0, kept), x.dims(), {1, 2});
    x = reshape(run_passes(reshape(x, {outer, rest, kept * inner}), {rest, transform.is_inverse}),
                x.dims());
    if (kept < radix)
      x = hlo::concatenate({x, conjugate(reverse(slice_in_dim(x, 2, 1, radix - kept + 1), {1, 2}))},
                           2);
  }
  return reshape(x, {outer, transform.length, inner});
}

// Since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two
// multiplications by its conjugate. The convolution can have any length that is long enough.
Value convolve_with_chirp(Value x, const Fourier& transform, int64_t outputs) {
  const int64_t length = transform.length;
  const auto size =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x.size(1) + outputs - 1)));
  const auto chirp = [&](int64_t k) {
    return root_of_unity(sign_of(transform) * (k * k % (2 * length)), 2 * length);
  };
  const auto along_middle = [&](int64_t count, const std::function<Complex(int64_t)>& entry) {
    return reshape(table(x, count, 1, [&](int64_t k, int64_t) { return entry(k); }), {1, count, 1});
  };
  const auto times = [](Value y, Value line) { return y * stretch(line, y); };
  const double divisor = transform.is_inverse ? static_cast<double>(length) : 1;
  const Value kernel = along_middle(
      size, [&](int64_t k) { return std::conj(chirp(k < outputs ? k : size - k)) / divisor; });
  const Value spectrum = run_passes(times(x, along_middle(x.size(1), chirp)), {size});
  const Value convolved = run_passes(times(spectrum, run_passes(kernel, {size})), {size, true});
  return times(slice_in_dim(convolved, 1, 0, outputs), along_middle(outputs, chirp));
}

// Hartley's transform is its own inverse, and is the real less the imaginary part of Fourier's. So
// this step before and after a forward transform makes the inverse of a real one.
Value unfold(Value half, int64_t length) {
  const Value real = real_part(half);
  const Value imaginary = hlo::elementwise(Opcode::kImag, {half});
  const int64_t paired = ceil_div(length, 2);
  return hlo::concatenate(
      {slice_in_dim(real, 1, 0, 1), slice_in_dim(real - imaginary, 1, 1, paired),
       slice_in_dim(real, 1, paired, length / 2 + 1),
       reverse(slice_in_dim(real + imaginary, 1, 1, paired), {1})},
      1);
}

}  // namespace

Value fourier_transform(Value x, FftType type, int64_t length) {
  if (type == FftType::kRealInverse) {
    const Value spectrum = fourier_transform(unfold(x, length), FftType::kRealForward, length);
    return unfold(spectrum, length) * (1 / static_cast<double>(length));
  }
  const Fourier transform = {length, is_inverse(type), type == FftType::kRealForward};
  if (transform.is_real) x = convert(x, complex_type(x.dtype()));
  const int64_t outputs = output_count(type, length);
  if (!has_only_small_factors(length)) return convolve_with_chirp(x, transform, outputs);
  return slice_in_dim(run_passes(x, transform), 1, 0, outputs);
}

}  // namespace jaxe::passes
