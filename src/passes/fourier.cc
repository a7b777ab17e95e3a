// Cooley and Tukey's decimation in frequency. A length of radix * rest takes short transforms over
// inputs that lie `rest` apart, turns their results, and goes on with transforms of length `rest`.
// Each short transform's outputs join the independent dimension as its slowest part, which leaves
// the final outputs in their natural order. Large prime factors take Bluestein's detour.
#include "passes/fourier.h"

#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "hlo/literal.h"
#include "passes/matrices.h"

namespace jaxe::passes {
namespace {

using Complex = std::complex<double>;

// A larger radix means more arithmetic, and a smaller one more passes over memory.
constexpr double kTypicalRadix = 24;
constexpr int64_t kLargestRadix = 128;
constexpr int64_t kLargestTable = int64_t{1} << 16;
// A matrix product needs this many columns to run well.
constexpr int64_t kFewestColumns = 16;

// exp(2 pi i turns / whole), exact at the quarter turns.
Complex root_of_unity(int64_t turns, int64_t whole) {
  const int64_t quarters = (turns % whole + whole) % whole * 4;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % whole) / static_cast<double>(whole);
  Complex root = std::polar(1.0, angle);
  for (int64_t i = 0; i < quarters / whole; ++i) root = {-root.imag(), root.real()};
  return root;
}

// A complex constant, whose real type is that of `like`.
Value table(Value like, int64_t rows, int64_t columns,
            const std::function<Complex(int64_t, int64_t)>& entry) {
  const DType part = component_type(like.dtype());
  std::string literal;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const Complex value = entry(i / columns, i % columns);
    for (const double real : {value.real(), value.imag()})
      hlo::append_bits(literal, part, hlo::encode_float(part, real));
  }
  return constant(like, Shape::array(complex_type(part), {rows, columns}), std::move(literal));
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

int64_t radix_for(int64_t length) {
  const auto size = static_cast<double>(length);
  const double stages = std::max(std::ceil(std::log(size * 3 / 4) / std::log(kTypicalRadix)), 1.0);
  return divisor_nearest(length, std::pow(size, 1 / stages), kLargestRadix);
}

bool has_only_small_factors(int64_t length) {
  for (int64_t factor = 2; factor <= kLargestRadix; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

struct Stage {
  Fourier transform;
  int64_t rest = 1;
  int64_t input_parts = 2;
  int64_t inputs = 0;  // of each short transform, and likewise the outputs
  int64_t output_parts = 2;
  int64_t outputs = 0;
};

// The short transform as real matrices: [variant, output part, output, input part, input]. Variant
// m also turns the outputs as position m among the rest needs.
Value stage_matrices(Value like, const Stage& stage, int64_t variants) {
  const Fourier& transform = stage.transform;
  std::string literal;
  for (int64_t row = 0; row < variants * stage.output_parts * stage.outputs; ++row) {
    const int64_t output = row % stage.outputs;
    const int64_t output_part = row / stage.outputs % stage.output_parts;
    const int64_t variant = row / stage.outputs / stage.output_parts;
    for (int64_t column = 0; column < stage.input_parts * stage.inputs; ++column) {
      const int64_t position = column % stage.inputs * stage.rest + variant;
      Complex weight =
          root_of_unity(transform.sign * position * output, transform.length) * transform.factor;
      if (column >= stage.inputs) weight = {-weight.imag(), weight.real()};
      hlo::append_bits(
          literal, like.dtype(),
          hlo::encode_float(like.dtype(), output_part == 0 ? weight.real() : weight.imag()));
    }
  }
  const Dims dims = {variants, stage.output_parts, stage.outputs, stage.input_parts, stage.inputs};
  return constant(like, Shape::array(like.dtype(), dims), std::move(literal));
}

// The turns as [output, position among the rest]. A large table is a product of two small ones.
Value turns(Value like, const Stage& stage) {
  const auto every = [&](int64_t step, int64_t count) {
    return table(like, stage.outputs, count, [&](int64_t output, int64_t position) {
      return root_of_unity(stage.transform.sign * output * position * step, stage.transform.length);
    });
  };
  if (stage.outputs * stage.rest <= kLargestTable) return every(1, stage.rest);
  const int64_t fine = divisor_nearest(stage.rest, std::sqrt(stage.rest), kLargestTable);
  const Dims dims = {stage.outputs, stage.rest / fine, fine};
  return reshape(
      broadcast(every(fine, dims[1]), dims, {0, 1}) * broadcast(every(1, fine), dims, {0, 2}),
      {stage.outputs, stage.rest});
}

// The part is dimension 0 or 1 of `x`, and the position is the other.
Value run_stages(Value x, int64_t part_dim, const Fourier& transform) {
  const int64_t radix = radix_for(transform.length);
  const int64_t rest = transform.length / radix;
  const int64_t given = x.size(1 - part_dim);
  const int64_t columns = x.size(2);
  const bool is_last = rest == 1;
  const Stage stage = {transform,
                       rest,
                       x.size(part_dim),
                       ceil_div(given, rest),
                       is_last ? transform.output_parts : 2,
                       std::min(radix, transform.output_count)};
  Dims split = {stage.inputs, rest, columns};
  split.insert(split.begin() + 2 * part_dim, stage.input_parts);
  x = reshape(pad_in_dim(x, 1 - part_dim, 0, stage.inputs * rest - given), split);
  const Dims summed = {2 * part_dim, 1 - part_dim};
  const Fourier next = {rest, transform.sign, 1, ceil_div(transform.output_count, radix),
                        transform.output_parts};
  const int64_t next_columns = stage.outputs * columns;

  Value result;
  if (is_last || (columns >= kFewestColumns && 4 * radix * transform.length <= kLargestTable)) {
    result = dot(stage_matrices(x, stage, rest), x, {{3, 4}, summed, {0}, {2 - part_dim}});
    if (!is_last) result = run_stages(reshape(result, {rest, 2, next_columns}), 1, next);
  } else {
    const Value product = dot(stage_matrices(x, stage, 1), x, {{3, 4}, summed});
    const Value plain = from_planes(reshape(product, {2, stage.outputs, rest, columns}));
    const Value turned =
        transpose(plain * broadcast(turns(x, stage), plain.dims(), {0, 1}), {1, 0, 2});
    result = run_stages(to_planes(reshape(turned, {rest, next_columns})), 0, next);
  }
  const int64_t made = stage.outputs * next.output_count;
  return slice_in_dim(reshape(result, {transform.output_parts, made, columns}), 1, 0,
                      transform.output_count);
}

// Since 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, between two
// multiplications by its conjugate. The convolution can have any length that is long enough.
Value convolve_with_chirp(Value planes, const Fourier& transform) {
  const int64_t length = transform.length;
  const int64_t inputs = planes.size(1);
  const int64_t outputs = transform.output_count;
  const auto size =
      static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(inputs + outputs - 1)));
  const auto chirp = [&](int64_t k) {
    return root_of_unity(transform.sign * (k * k % (2 * length)), 2 * length);
  };
  const auto times_chirp = [&](Value x) {
    return x * stretch(table(x, x.size(0), 1, [&](int64_t k, int64_t) { return chirp(k); }), x);
  };
  const auto spectrum_of = [&](Value x) {
    return from_planes(run_stages(to_planes(x), 0, {size, -1, 1, size}));
  };
  const Value kernel = table(planes, size, 1, [&](int64_t k, int64_t) {
    return std::conj(chirp(k < outputs ? k : size - k));
  });
  const Value spectrum = spectrum_of(times_chirp(convert(from_planes(planes), kernel.dtype())));
  const Value convolved =
      run_stages(to_planes(spectrum * stretch(spectrum_of(kernel), spectrum)), 0,
                 {size, 1, transform.factor / static_cast<double>(size), outputs});
  return slice_in_dim(to_planes(times_chirp(from_planes(convolved))), 0, 0, transform.output_parts);
}

}  // namespace

Value fourier_transform(Value planes, const Fourier& transform) {
  if (has_only_small_factors(transform.length)) return run_stages(planes, 0, transform);
  return convolve_with_chirp(planes, transform);
}

Value to_planes(Value x) {
  const auto plane = [&](Value part) { return reshape(part, joined({1}, x.dims())); };
  if (!is_complex(x.dtype())) return plane(x);
  return hlo::concatenate({plane(real_part(x)), plane(hlo::elementwise(Opcode::kImag, {x}))}, 0);
}

Value from_planes(Value planes) {
  const auto part = [&](int64_t i) {
    return reshape(slice_in_dim(planes, 0, i, i + 1),
                   {planes.dims().begin() + 1, planes.dims().end()});
  };
  return planes.size(0) == 1 ? part(0) : hlo::elementwise(Opcode::kComplex, {part(0), part(1)});
}

}  // namespace jaxe::passes
