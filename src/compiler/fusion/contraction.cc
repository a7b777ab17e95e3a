#include "compiler/fusion/contraction.h"

#include <algorithm>

namespace jaxe::fusion {
namespace {

// Where `value` stands in `values`, or -1.
int64_t find(const Dims& values, int64_t value) {
  const auto found = std::find(values.begin(), values.end(), value);
  return found == values.end() ? -1 : found - values.begin();
}

}  // namespace

Contraction::Contraction(const hlo::Instruction& instruction) {
  for (const int side : {0, 1}) origins_[side].resize(instruction.operand(side)->shape.rank());
  if (instruction.opcode == hlo::Opcode::kDot) {
    describe_dot(instruction);
  } else {
    describe_convolution(instruction);
  }
}

void Contraction::add_space_axis(int64_t size, Role role) {
  space_.push_back(size);
  roles_.push_back(role);
}

void Contraction::add_reduced_axis(int64_t size) { reduced_dims_.push_back(size); }

// All of the space is described before the first reduced element.
void Contraction::tie(int operand, int64_t dim, int64_t stride) {
  const bool is_reduced = !reduced_dims_.empty();
  steps_[operand].push_back(
      {is_reduced, (is_reduced ? reduced_dims_ : space_).size() - 1, dim, stride});
}

void Contraction::describe_dot(const hlo::Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  const Shape& left = dot.operand(0)->shape;
  const Shape& right = dot.operand(1)->shape;
  for (size_t i = 0; i < dims.lhs_batch.size(); ++i) {
    add_space_axis(left.dims[dims.lhs_batch[i]], Role::kBatch);
    tie(0, dims.lhs_batch[i]);
    tie(1, dims.rhs_batch[i]);
  }
  for (const int64_t dim : other_dims(left.rank(), joined(dims.lhs_batch, dims.lhs_contracting))) {
    add_space_axis(left.dims[dim], Role::kLeft);
    tie(0, dim);
  }
  for (const int64_t dim : other_dims(right.rank(), joined(dims.rhs_batch, dims.rhs_contracting))) {
    add_space_axis(right.dims[dim], Role::kRight);
    tie(1, dim);
  }
  for (int64_t dim = 0; dim < left.rank(); ++dim) {
    const int64_t pair = find(dims.lhs_contracting, dim);
    if (pair < 0) continue;
    add_reduced_axis(left.dims[dim]);
    tie(0, dim);
    tie(1, dims.rhs_contracting[pair]);
  }
}

void Contraction::describe_convolution(const hlo::Instruction& convolution) {
  const hlo::ConvolutionDims& dims = convolution.attributes.convolution;
  const std::vector<hlo::WindowDim>& window = convolution.attributes.window;
  const Shape& result = convolution.shape;
  const int64_t group_features = convolution.operand(1)->shape.dims[dims.kernel_input_feature];
  for (int64_t dim = 0; dim < result.rank(); ++dim) {
    if (dim == dims.output_feature) {
      const int64_t groups = dims.feature_group_count * dims.batch_group_count;
      add_space_axis(groups, Role::kBatch);
      tie(1, dims.kernel_output_feature, result.dims[dim] / groups);
      if (dims.feature_group_count > 1) tie(0, dims.input_feature, group_features);
      if (dims.batch_group_count > 1) tie(0, dims.input_batch, result.dims[dims.output_batch]);
      add_space_axis(result.dims[dim] / groups, Role::kRight);
      tie(1, dims.kernel_output_feature);
      continue;
    }
    add_space_axis(result.dims[dim], Role::kLeft);
    if (const int64_t spatial = find(dims.output_spatial, dim); spatial >= 0) {
      tie(0, dims.input_spatial[spatial], window[spatial].stride);
    } else {
      tie(0, dims.input_batch);
    }
  }
  for (int64_t dim = 0; dim < result.rank(); ++dim) {
    if (dim == dims.input_feature) {
      add_reduced_axis(group_features);
      tie(0, dim);
      tie(1, dims.kernel_input_feature);
    } else if (const int64_t spatial = find(dims.input_spatial, dim); spatial >= 0) {
      const hlo::WindowDim& taps = window[spatial];
      add_reduced_axis(taps.size);
      tie(0, dim, taps.window_dilation);
      tie(1, dims.kernel_spatial[spatial], taps.reversed ? -1 : 1);
      if (taps.reversed) origins_[1][dims.kernel_spatial[spatial]] = taps.size - 1;
    }
  }
}

int64_t Contraction::extent(Role role, const Dims& dims) const {
  int64_t extent = 1;
  for (size_t axis = 0; axis < dims.size(); ++axis) extent *= roles_[axis] == role ? dims[axis] : 1;
  return extent;
}

kernel::Indices Contraction::operand_index(int operand, const kernel::Indices& at,
                                           const kernel::Indices& reduced_index) const {
  kernel::Indices index(origins_[operand].begin(), origins_[operand].end());
  for (const Step& step : steps_[operand]) {
    index[step.dim] =
        index[step.dim] + (step.is_reduced ? reduced_index : at)[step.axis] * step.stride;
  }
  return index;
}

}  // namespace jaxe::fusion
