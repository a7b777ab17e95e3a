#include "compiler/fusion/transposed_convolutions.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

// Below this many products, more kernels cost more than the zeros do.
constexpr int64_t kFewestProducts = 1 << 15;

bool has_phases(const hlo::WindowDim& window) {
  return window.base_dilation > 1 && window.stride == 1 && window.window_dilation == 1;
}

// With `sizes` in the place of one dimension.
Value split_dim(Value x, int64_t dim, const Dims& sizes) {
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + dim), sizes.begin(), sizes.end());
  return reshape(x, dims);
}

// Moves the dimension `from` behind the dimension `to`, and makes them one.
Value merge_behind(Value x, int64_t from, int64_t to) {
  Dims order = other_dims(x.rank(), Dims{from});
  Dims dims = x.dims();
  dims[to] *= dims[from];
  dims = pick(dims, order);
  order.insert(std::ranges::find(order, to) + 1, from);
  return reshape(transpose(x, order), dims);
}

// Of a dimension, after another has been split in two.
int64_t after_split(int64_t dim, int64_t split) { return dim > split ? dim + 1 : dim; }

// Moves the minor `count` of `from` into `to`, between its `groups` and their members.
Value phases_to_features(Value kernel, int64_t from, int64_t count, int64_t to, int64_t groups) {
  const Dims& given = kernel.dims();
  const Value grouped = split_dim(kernel, to, {groups, given[to] / groups});
  const int64_t taps = after_split(from, to);
  const Value merged = merge_behind(split_dim(grouped, taps, {given[from] / count, count}),
                                    taps + 1, after_split(to, taps));
  Dims dims = given;
  dims[from] /= count;
  dims[to] *= count;
  return reshape(merged, dims);
}

}  // namespace

bool multiplies_inserted_zeros(const Instruction& instruction) {
  return instruction.opcode == Opcode::kConvolution &&
         std::ranges::any_of(instruction.attributes.window, has_phases) &&
         instruction.shape.element_count() * product(reduced_dims_of(instruction)) >=
             kFewestProducts;
}

// Counted from where the first element first meets the window, output q * d + r is the sum over j
// of input[q - j] * flipped_kernel[j * d + r].
Value convolve_by_phases(const Instruction& convolution) {
  const hlo::ConvolutionDims& dims = convolution.attributes.convolution;
  const std::vector<hlo::WindowDim>& windows = convolution.attributes.window;
  const auto place =
      static_cast<size_t>(std::ranges::find_if(windows, has_phases) - windows.begin());
  const hlo::WindowDim& window = windows[place];
  const int64_t phases = window.base_dilation;
  const int64_t groups = dims.feature_group_count * dims.batch_group_count;
  const int64_t tap_dim = dims.kernel_spatial[place];
  const int64_t output_dim = dims.output_spatial[place];
  const int64_t outputs = convolution.shape.dims[output_dim];
  const int64_t features = convolution.shape.dims[dims.output_feature] / groups;
  const int64_t first_output = window.size - 1 - window.padding_low;
  const int64_t first_q = floor_div(first_output, phases);
  const int64_t q_count = floor_div(first_output + outputs - 1, phases) + 1 - first_q;

  const Value input = operand_of(convolution, 0);
  const Value flipped =
      reverse(operand_of(convolution, 1), window.reversed ? Dims{} : Dims{tap_dim});
  const int64_t most_taps = ceil_div(window.size, phases);
  const Value by_phase =
      split_dim(pad_in_dim(flipped, tap_dim, 0, most_taps * phases - window.size), tap_dim,
                {most_taps, phases});

  // The later phases may have one tap less. A zero for it would turn an infinite input into NaN.
  const int64_t with_most = window.size - (most_taps - 1) * phases;
  Values parts;
  for (const auto& [first, last, taps] : {std::array{int64_t{0}, with_most, most_taps},
                                          std::array{with_most, phases, most_taps - 1}}) {
    if (first == last || taps == 0) continue;
    const Value piece =
        reverse(slice_in_dim(slice_in_dim(by_phase, tap_dim, 0, taps), tap_dim + 1, first, last),
                {tap_dim});
    const Value kernel = phases_to_features(merge_behind(piece, tap_dim + 1, tap_dim), tap_dim,
                                            last - first, dims.kernel_output_feature, groups);
    hlo::Attributes attributes = convolution.attributes;
    attributes.window[place] = {
        .size = taps,
        .padding_low = taps - 1 - first_q,
        .padding_high = first_q + q_count - input.size(dims.input_spatial[place])};
    const Value part = build(input, Opcode::kConvolution, {input, kernel}, attributes,
                             Shape::array(convolution.shape.dtype));
    parts.push_back(split_dim(part, dims.output_feature, {groups, last - first, features}));
  }
  const int64_t phase_dim = dims.output_feature + 1;
  const Value some = concatenate(parts, phase_dim);
  const Value all = pad_in_dim(some, phase_dim, 0, phases - some.size(phase_dim));
  Dims interleaved = convolution.shape.dims;
  interleaved[output_dim] = q_count * phases;
  const Value whole = reshape(
      merge_behind(all, phase_dim, output_dim > dims.output_feature ? output_dim + 2 : output_dim),
      interleaved);
  const int64_t skipped = first_output - first_q * phases;
  return slice_in_dim(whole, output_dim, skipped, skipped + outputs);
}

}  // namespace jaxe::fusion
