// Dots with groups, and dots that name their arithmetic.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compiler/hlo/inference.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// The left operand once for each group, in a new first dimension, with zeros outside that group.
// `outer` are its dimensions that the group sizes may vary along.
Value split_into_groups(const Instruction& instruction, Dims outer) {
  const Value lhs = operand_of(instruction, 0);
  const Value sizes = convert(operand_of(instruction, 2), DType::kS64);
  const int64_t ragged = instruction.attributes.lhs_ragged[0];
  const int64_t groups = sizes.size(-1);
  if (sizes.rank() == 1) outer.clear();
  if (joined(pick(lhs.dims(), outer), Dims{groups}) != sizes.dims()) {
    invalid("malformed HLO: the group sizes of ", describe(instruction), " have the wrong shape");
  }
  const Value ends =
      cumulative(sizes, Opcode::kAdd, scalar(sizes, DType::kS64, 0), sizes.rank() - 1, false);
  const Dims dims = joined({groups}, lhs.dims());
  for (int64_t& dim : outer) ++dim;
  outer.push_back(0);
  const Value position = iota(lhs, DType::kS64, dims, ragged + 1);
  const Value is_inside = compare(Direction::kGe, position, broadcast(ends - sizes, dims, outer)) &
                          compare(Direction::kLt, position, broadcast(ends, dims, outer));
  return zero_unless(is_inside, broadcast(lhs, dims, other_dims(std::ssize(dims), Dims{0})));
}

struct Arithmetic {
  DType operands;
  DType sum;
};

// By the numbers of XLA's PrecisionConfig.Algorithm. The others approximate f32 with narrower
// types, or leave the operands' type open, so plain f32 serves for them.
Arithmetic arithmetic_of(int64_t algorithm) {
  using enum DType;
  switch (algorithm) {
    case 3:
      return {kF16, kF16};
    case 4:
      return {kF16, kF32};
    case 5:
      return {kBF16, kBF16};
    case 6:
      return {kBF16, kF32};
    case 12:
      return {kF64, kF64};
    default:
      return {kF32, kF32};
  }
}

Value dot_with_algorithm(const Instruction& original, Value lhs, Value rhs,
                         const hlo::DotDims& dims) {
  hlo::Attributes attributes = {.dot = dims, .precision = original.attributes.precision};
  const int64_t algorithm = std::exchange(attributes.precision.algorithm, 0);
  const DType result = original.shape.dtype;
  if (algorithm == 0 || is_complex(result))
    return build(lhs, Opcode::kDot, {lhs, rhs}, attributes, original.shape);
  constexpr int64_t kTf32 = 9;
  attributes.precision.operands = Dims(2, algorithm == kTf32 ? hlo::Precision::kHigh : 0);
  const Arithmetic arithmetic = arithmetic_of(algorithm);
  const Values operands = {convert(lhs, arithmetic.operands), convert(rhs, arithmetic.operands)};
  return convert(build(lhs, Opcode::kDot, operands, attributes, Shape::array(arithmetic.sum)),
                 result);
}

}  // namespace

Value expand_dot_algorithm(Instruction& instruction) {
  if (instruction.attributes.precision.algorithm == 0) return {};
  return dot_with_algorithm(instruction, operand_of(instruction, 0), operand_of(instruction, 1),
                            instruction.attributes.dot);
}

Value expand_ragged_dot(Instruction& instruction) {
  const hlo::Attributes& attributes = instruction.attributes;
  hlo::DotDims dims = attributes.dot;
  const Value rhs = operand_of(instruction, 1);
  const int64_t ragged = attributes.lhs_ragged[0];
  if (contains(dims.lhs_batch, ragged))
    return dot_with_algorithm(instruction, operand_of(instruction, 0), rhs, dims);

  const bool is_contracted = contains(dims.lhs_contracting, ragged);
  Dims peers = is_contracted ? dims.lhs_contracting
                             : hlo::free_dims(instruction.operand(0)->shape, dims.lhs_contracting,
                                              dims.lhs_batch);
  peers.erase(std::find(peers.begin(), peers.end(), ragged), peers.end());
  const Value grouped = split_into_groups(instruction, joined(dims.lhs_batch, peers));
  for (int64_t& dim : dims.lhs_batch) ++dim;
  for (int64_t& dim : dims.lhs_contracting) ++dim;
  if (!is_contracted) {
    dims.lhs_contracting = joined({0}, dims.lhs_contracting);
    dims.rhs_contracting = joined(attributes.rhs_group, dims.rhs_contracting);
    return dot_with_algorithm(instruction, grouped, rhs, dims);
  }
  // The groups come out after the batch, and belong in front.
  const Value product = dot_with_algorithm(instruction, grouped, rhs, dims);
  const Dims group = {std::ssize(dims.lhs_batch)};
  return transpose(product, joined(group, other_dims(product.rank(), group)));
}

}  // namespace jaxe::passes
