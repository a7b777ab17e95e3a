#include "compiler/hlo/short_fft.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/expand/fourier.h"

namespace jaxe::passes {

Value by_dimension(const Instruction& fft, const Transform& transform) {
  using enum FftType;
  const FftType whole = fft.attributes.fft_type;
  Value x = operand_of(fft, 0);
  const int64_t last = x.rank() - 1;
  const int64_t count = std::ssize(fft.attributes.fft_lengths);
  // The last dimension is the one with real numbers, so they must be the first in or the last out.
  for (int64_t i = 0; i < count; ++i) {
    const int64_t dim = whole == kRealForward ? last - i : last - count + 1 + i;
    const FftType type = dim == last ? whole : is_inverse(whole) ? kInverse : kForward;
    const int64_t length = type == kRealInverse ? fft.shape.dims[dim] : x.size(dim);
    Dims dims = x.dims();
    const int64_t outer = product(std::span(dims).first(dim));
    x = reshape(x, {outer, dims[dim], product(dims) / outer / dims[dim]});
    dims[dim] = output_count(type, length);
    x = reshape(transform(x, type, length), dims);
  }
  return x;
}

Value expand_fft(Instruction& instruction) {
  return is_local_fft(instruction) ? Value() : by_dimension(instruction, fourier_transform);
}

}  // namespace jaxe::passes
