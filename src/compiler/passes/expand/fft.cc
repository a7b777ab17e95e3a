#include "compiler/hlo/short_fft.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/expand/fourier.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// A frequency and its missing mirror image add up to twice the real part of one.
Value count_mirror_images(Value x, int64_t length) {
  const Value frequency =
      iota(x, length < (int64_t{1} << 31) ? DType::kS32 : DType::kS64, {1, x.size(1), 1}, 1);
  const Value has_mirror =
      compare(Direction::kGt, frequency, 0) &
      compare(Direction::kLt, frequency, static_cast<double>(ceil_div(length, 2)));
  return x * stretch(convert(convert(has_mirror, component_type(x.dtype())) + 1, x.dtype()), x);
}

Value transform_along(Value x, int64_t dim, const Fourier& transform) {
  Dims dims = x.dims();
  const int64_t outer = product(std::span(dims).first(dim));
  x = reshape(x, {outer, dims[dim], product(dims) / outer / dims[dim]});
  if (transform.ends_real) x = count_mirror_images(x, transform.length);
  dims[dim] = transform.output_count;
  return reshape(fourier_transform(x, transform), dims);
}

}  // namespace

Value expand_fft(Instruction& instruction) {
  if (is_short_fft(instruction)) return {};
  using enum hlo::FftType;
  const hlo::FftType type = instruction.attributes.fft_type;
  Value x = operand_of(instruction, 0);
  if (type == kRealForward) x = convert(x, instruction.shape.dtype);
  const Dims& result = instruction.shape.dims;
  const int64_t last = x.rank() - 1;
  const int64_t count = std::ssize(instruction.attributes.fft_lengths);
  // The last dimension is the one with real numbers, so they must be the first in or the last out.
  for (int64_t i = 0; i < count; ++i) {
    const int64_t dim = type == kRealForward ? last - i : last - count + 1 + i;
    const bool ends_real = type == kRealInverse && dim == last;
    x = transform_along(x, dim,
                        {ends_real ? result[dim] : x.size(dim),
                         type == kInverse || type == kRealInverse, result[dim], ends_real});
  }
  return x;
}

}  // namespace jaxe::passes
