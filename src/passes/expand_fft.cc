#include <algorithm>

#include "passes/expanders.h"
#include "passes/fourier.h"

namespace jaxe::passes {
namespace {

// Planes of any rank, whose dimensions after the part are those of the array in some order.
class Planes {
 public:
  explicit Planes(Value array) : planes_(to_planes(array)), order_(iota_dims(array.rank())) {}

  // Leaves `dim` in front, where the transform needs it.
  void transform_along(int64_t dim, const Fourier& transform, bool is_half_spectrum) {
    Dims order = order_;
    std::erase(order, dim);
    arrange(joined({dim}, order));
    if (is_half_spectrum) count_mirror_images(transform.length);
    Dims dims = planes_.dims();
    const Value flat = reshape(planes_, {dims[0], dims[1], product(dims) / dims[0] / dims[1]});
    dims[0] = transform.output_parts;
    dims[1] = transform.output_count;
    planes_ = reshape(fourier_transform(flat, transform), dims);
  }

  Value to_array() {
    arrange(iota_dims(std::ssize(order_)));
    return from_planes(planes_);
  }

 private:
  void arrange(const Dims& order) {
    Dims permutation = {0};
    for (const int64_t dim : order) {
      permutation.push_back(1 + std::find(order_.begin(), order_.end(), dim) - order_.begin());
    }
    planes_ = transpose(planes_, permutation);
    order_ = order;
  }

  // A frequency and its missing mirror image add up to twice the real part of one.
  void count_mirror_images(int64_t length) {
    const Value frequency = iota(planes_, DType::kS64, {planes_.size(1)}, 0);
    const Value has_mirror =
        compare(Direction::kGt, frequency, 0) &
        compare(Direction::kLt, frequency, static_cast<double>(ceil_div(length, 2)));
    planes_ = planes_ * broadcast(convert(has_mirror, planes_.dtype()) + 1, planes_.dims(), {1});
  }

  Value planes_;
  Dims order_;
};

}  // namespace

Value expand_fft(Instruction& instruction) {
  using enum hlo::FftType;
  const hlo::FftType type = instruction.attributes.fft_type;
  const Value input = operand_of(instruction, 0);
  const Dims& result = instruction.shape.dims;
  const int64_t last = input.rank() - 1;
  const int64_t count = std::ssize(instruction.attributes.fft_lengths);
  const bool is_inverse = type == kInverse || type == kRealInverse;
  Planes planes(input);
  // The last dimension is the one with real numbers, so they must be the first in or the last out.
  for (int64_t i = 0; i < count; ++i) {
    const int64_t dim = type == kRealForward ? last - i : last - count + 1 + i;
    const bool ends_real = type == kRealInverse && dim == last;
    const int64_t length = ends_real ? result[dim] : input.size(dim);
    const double factor = is_inverse ? 1 / static_cast<double>(length) : 1;
    planes.transform_along(
        dim, {length, is_inverse ? 1 : -1, factor, result[dim], ends_real ? 1 : 2}, ends_real);
  }
  return planes.to_array();
}

}  // namespace jaxe::passes
