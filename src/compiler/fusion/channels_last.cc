#include "compiler/fusion/channels_last.h"

#include <algorithm>

#include "compiler/fusion/indexing.h"
#include "compiler/fusion/kinds.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Value;

constexpr int64_t kMinChannels = 8;
constexpr int64_t kMinMultiplyAdds = 1 << 22;

// The numbers of one array's dimensions.
struct Side {
  int64_t& first;
  int64_t& second;
  Dims& spatial;

  int64_t channels() const { return std::max(first, second); }

  bool gains_by_moving(const Dims& dims) const {
    return contains(spatial, innermost_dim(dims)) && dims[channels()] >= kMinChannels;
  }

  // Returns the transpose that does it.
  Dims move_last(int64_t moved) const {
    const int64_t rank = std::ssize(spatial) + 2;
    const auto renumber = [&](int64_t& dim) {
      dim = dim == moved ? rank - 1 : dim - (dim > moved ? 1 : 0);
    };
    renumber(first);
    renumber(second);
    std::ranges::for_each(spatial, renumber);
    return joined(other_dims(rank, Dims{moved}), Dims{moved});
  }
};

std::array<Side, 2> operand_sides(hlo::ConvolutionDims& dims) {
  return {{{dims.input_batch, dims.input_feature, dims.input_spatial},
           {dims.kernel_input_feature, dims.kernel_output_feature, dims.kernel_spatial}}};
}

}  // namespace

bool is_worth_channels_last(const Instruction& instruction) {
  if (instruction.opcode != hlo::Opcode::kConvolution || kind_of(instruction) != Kind::kMatmul)
    return false;
  const bool is_pointwise =
      std::ranges::all_of(instruction.attributes.window,
                          [](const hlo::WindowDim& dim) { return dim == hlo::WindowDim{}; });
  hlo::ConvolutionDims dims = instruction.attributes.convolution;
  return !is_pointwise &&
         operand_sides(dims)[0].gains_by_moving(instruction.operand(0)->shape.dims) &&
         instruction.shape.element_count() * product(reduced_dims_of(instruction)) >=
             kMinMultiplyAdds;
}

Value put_channels_last(const Instruction& convolution) {
  hlo::Attributes attributes = convolution.attributes;
  hlo::ConvolutionDims& dims = attributes.convolution;
  hlo::Values operands;
  for (const Side& side : operand_sides(dims)) {
    const Value operand = operand_of(convolution, operands.size());
    operands.push_back(side.gains_by_moving(operand.dims())
                           ? transpose(operand, side.move_last(side.channels()))
                           : operand);
  }
  if (dims.input_batch < dims.input_feature)
    return build(operands[0], convolution.opcode, operands, attributes, convolution.shape);
  // In the filters' gradient the channels are the batch, and its rows go in the result's order.
  const Dims order = Side{dims.output_batch, dims.output_feature, dims.output_spatial}.move_last(
      dims.output_batch);
  return transpose(
      build(operands[0], convolution.opcode, operands, attributes,
            Shape::array(convolution.shape.dtype, pick(convolution.shape.dims, order))),
      inverse_permutation(order));
}

}  // namespace jaxe::fusion
