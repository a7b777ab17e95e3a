#include "compiler/fusion/split_k.h"

#include <algorithm>

#include "compiler/fusion/contraction.h"
#include "compiler/fusion/kinds.h"
#include "compiler/hlo/builder.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Value;

// A work-group has a work-item for every 16 elements of its block.
constexpr int64_t kBlockWorkItems = kMatmulBlockSide * kMatmulBlockSide / 16;
// With less K, storing and summing the pieces would cost as much as computing them.
constexpr int64_t kMinK = 512;

int64_t wanted_pieces(const Instruction& matmul, const Target& target) {
  const Contraction contraction(matmul);
  const auto extent = [&](Contraction::Role role) {
    return contraction.extent(role, contraction.space());
  };
  const int64_t blocks = extent(Contraction::Role::kBatch) *
                         ceil_div(extent(Contraction::Role::kLeft), kMatmulBlockSide) *
                         ceil_div(extent(Contraction::Role::kRight), kMatmulBlockSide);
  return std::min(target.resident_work_items / (blocks * kBlockWorkItems),
                  jaxe::product(contraction.reduced_dims()) / kMinK);
}

// Pads `dim` with zeros to a multiple of `pieces`, and makes it two: the piece, and the place in
// it.
Value cut(Value x, int64_t dim, int64_t pieces) {
  Dims dims = x.dims();
  dims[dim] = ceil_div(x.size(dim), pieces);
  const Value padded = pad_in_dim(x, dim, 0, dims[dim] * pieces - x.size(dim));
  dims.insert(dims.begin() + dim, pieces);
  return reshape(padded, dims);
}

Value merge_with_next(Value x, int64_t dim) {
  Dims dims = x.dims();
  dims[dim + 1] *= dims[dim];
  dims.erase(dims.begin() + dim);
  return reshape(x, dims);
}

// As few as give pieces of the same length.
int64_t fit(int64_t pieces, int64_t size) { return ceil_div(size, ceil_div(size, pieces)); }

Value split_dot(const Instruction& dot, int64_t pieces, DType dtype) {
  hlo::Attributes attributes = dot.attributes;
  hlo::DotDims& dims = attributes.dot;
  const Dims sizes = pick(dot.operand(0)->shape.dims, dims.lhs_contracting);
  const auto longest = std::max_element(sizes.begin(), sizes.end());
  pieces = fit(pieces, *longest);
  const auto batched = [&](int operand, Dims& batch, Dims& contracting) {
    const int64_t dim = contracting[longest - sizes.begin()];
    for (Dims* numbers : {&batch, &contracting}) {
      for (int64_t& number : *numbers) number += number >= dim ? 1 : 0;
    }
    batch.insert(batch.begin(), dim);
    return cut(operand_of(dot, operand), dim, pieces);
  };
  const hlo::Values operands{batched(0, dims.lhs_batch, dims.lhs_contracting),
                             batched(1, dims.rhs_batch, dims.rhs_contracting)};
  const Shape shape = Shape::array(dtype, joined(Dims{pieces}, dot.shape.dims));
  return sum(build(operands[0], dot.opcode, operands, attributes, shape), {0});
}

// Each piece of the input features is a feature group.
Value split_convolution(const Instruction& convolution, int64_t pieces, DType dtype) {
  hlo::Attributes attributes = convolution.attributes;
  hlo::ConvolutionDims& dims = attributes.convolution;
  pieces = fit(pieces, convolution.operand(0)->shape.dims[dims.input_feature]);
  if (pieces < 2 || dims.feature_group_count * dims.batch_group_count > 1) return {};
  dims.feature_group_count = pieces;
  const Value input = merge_with_next(cut(operand_of(convolution, 0), dims.input_feature, pieces),
                                      dims.input_feature);
  const Value kernel = cut(operand_of(convolution, 1), dims.kernel_input_feature, pieces);
  Dims order = other_dims(kernel.rank(), Dims{dims.kernel_input_feature});
  order.insert(order.begin() + dims.kernel_output_feature, dims.kernel_input_feature);
  const Value grouped = merge_with_next(transpose(kernel, order), dims.kernel_output_feature);
  Shape shape = Shape::array(dtype, convolution.shape.dims);
  shape.dims[dims.output_feature] *= pieces;
  const Value all = build(input, convolution.opcode, {input, grouped}, attributes, shape);
  return sum(cut(all, dims.output_feature, pieces), {dims.output_feature});
}

}  // namespace

void split_k(hlo::Computation& computation, const Target& target) {
  if (!is_gpu(target)) return;
  for (Instruction* matmul : computation.post_order()) {
    if (kind_of(*matmul) != Kind::kMatmul) continue;
    const int64_t pieces = wanted_pieces(*matmul, target);
    if (pieces < 2) continue;
    const DType dtype = matmul->shape.dtype;
    const Value total = (matmul->opcode == hlo::Opcode::kDot ? split_dot : split_convolution)(
        *matmul, pieces, summing_type(dtype));
    if (total) matmul->replace_uses_with(convert(total, dtype).get());
  }
}

}  // namespace jaxe::fusion
