// A Fourier transform as one call.
#include "compiler/passes/libraries/rules.h"

namespace jaxe::passes {
namespace {

constexpr int64_t kFewestPoints = int64_t{1} << 16;
// A shorter transform takes our own kernels only a pass or two.
constexpr int64_t kShortestTransform = 64;

// The element for each frequency becomes the one for its negative.
Value negate_frequencies(Value x, int64_t dim) {
  if (x.size(dim) == 1) return x;
  return hlo::concatenate(
      {slice_in_dim(x, dim, 0, 1), reverse(slice_in_dim(x, dim, 1, x.size(dim)), {dim})}, dim);
}

// The first and the middle frequency of the last dimension are their own mirror images. XLA ignores
// what breaks the symmetry there, whereas oneMKL leaves the result open.
Value with_symmetry(Value spectrum, const Dims& lengths) {
  const int64_t last = spectrum.rank() - 1;
  const auto symmetric_at = [&](int64_t frequency) {
    const Value plane = slice_in_dim(spectrum, last, frequency, frequency + 1);
    Value mirror = conjugate(plane);
    for (int64_t dim = last + 1 - std::ssize(lengths); dim < last; ++dim) {
      mirror = negate_frequencies(mirror, dim);
    }
    return plane * 0.5 + mirror * 0.5;
  };
  const int64_t paired_limit = (lengths.back() + 1) / 2;
  Values parts = {symmetric_at(0)};
  if (paired_limit > 1) parts.push_back(slice_in_dim(spectrum, last, 1, paired_limit));
  if (paired_limit < spectrum.size(last)) parts.push_back(symmetric_at(paired_limit));
  return hlo::concatenate(parts, last);
}

}  // namespace

bool is_large_fft(const Instruction& fft) {
  return product(fft.attributes.fft_lengths) >= kShortestTransform &&
         std::max(fft.shape.element_count(), fft.operand(0)->shape.element_count()) >=
             kFewestPoints;
}

Value offer_fft(Instruction& fft, const Libraries& libraries) {
  using enum FftType;
  const FftType type = fft.attributes.fft_type;
  const Value input = operand_of(fft, 0);
  const Dims& signal = is_inverse(type) ? fft.shape.dims : input.dims();
  const Dims lengths(signal.end() - std::ssize(fft.attributes.fft_lengths), signal.end());
  if (lengths.empty() || (type == kRealInverse && input.size(-1) != lengths.back() / 2 + 1)) {
    return {};
  }
  return offer(libraries, "fft", {type == kRealInverse ? with_symmetry(input, lengths) : input},
               fft.shape, dictionary_of({{"lengths", lengths}, {"inverse", {is_inverse(type)}}}));
}

}  // namespace jaxe::passes
