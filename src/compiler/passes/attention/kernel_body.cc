#include "compiler/passes/attention/kernel_body.h"

#include <limits>

namespace jaxe::passes {
namespace {

using hlo::kBatchDim;
using hlo::kKeyDim;
using hlo::kQueryDim;

// Transposed values have rows of whole cache lines, as 2D block reads want.
constexpr int64_t kPitchMultiple = 32;

DType widened(DType dtype) { return is_float(dtype) ? DType::kF32 : dtype; }

Value batched_dot(Value lhs, int64_t lhs_dim, Value rhs, int64_t rhs_dim) {
  return build(lhs, Opcode::kDot, {lhs, rhs}, {.dot = {{lhs_dim}, {rhs_dim}, {0}, {0}}},
               Shape::array(DType::kF32));
}

}  // namespace

Value by_query(const AttentionRegion& region, const Labelled& array) {
  const Value first_key = slice_in_dim(array.arranged(region.axes), kKeyDim, 0, 1);
  return convert(reshape(first_key, {first_key.size(0), first_key.size(1)}),
                 widened(first_key.dtype()));
}

Value as_matrices(const AttentionRegion& region, const Labelled& operand, AttentionDim side) {
  return operand.arranged({region.axes[kBatchDim], region.axes[side], region.features(operand)});
}

KernelBody::KernelBody(const AttentionRegion& region, const MatrixFormat& format, Value maxima)
    : region_(region), format_(format), outline_(*region.exponential) {
  if (maxima) {
    maxima_ = outline_.parameter(maxima);
    return;
  }
  const Value logits = member(*region.logits);
  maxima_ =
      reduce(logits, Opcode::kMaximum,
             scalar(logits, DType::kF32, -std::numeric_limits<double>::infinity()), {kKeyDim});
  results_ = {maxima_, sum(member(*region.exponential), {kKeyDim})};
}

Value KernelBody::spread(Value for_queries) const {
  return broadcast(for_queries, joined(for_queries.dims(), Dims{region_.extent(kKeyDim)}),
                   {kBatchDim, kQueryDim});
}

Value KernelBody::member(const Instruction& instruction) {
  if (const auto known = members_.find(&instruction); known != members_.end()) return known->second;
  const Value value = compute(instruction);
  return members_[&instruction] = value;
}

Value KernelBody::compute(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kDot) {
    const auto operand = [&](AttentionDim side) {
      const Labelled& matrices = region_.scores.at(instruction.id())[side == kKeyDim];
      if (side == kKeyDim && format_.is_in_place) return in_place(matrices);
      return stored(matrices, side);
    };
    const Value queries = operand(kQueryDim);
    return batched_dot(queries, 2, operand(kKeyDim), 2);
  }
  if (&instruction == region_.exponential) {
    const Value logits = member(*region_.logits);
    return hlo::elementwise(Opcode::kExp, {logits - spread(maxima_)});
  }
  if (!is_elementwise(instruction.opcode)) return member(*instruction.operand(0));
  const DType dtype = widened(instruction.shape.dtype);
  if (instruction.opcode == Opcode::kConvert)
    return convert(member(*instruction.operand(0)), dtype);

  // One division then serves all keys.
  const bool multiplies = instruction.opcode == Opcode::kDivide &&
                          !region_.has(*instruction.operand(1)) &&
                          !region_.varies_along(region_.operand(instruction, 1), kKeyDim);
  Values operands;
  for (size_t i = 0; i < instruction.operands().size(); ++i) {
    operands.push_back(region_.has(*instruction.operand(i))
                           ? member(*instruction.operand(i))
                           : outsider(region_.operand(instruction, i), multiplies && i == 1));
  }
  return build({operands[0].get(), &instruction},
               multiplies ? Opcode::kMultiply : instruction.opcode, operands,
               instruction.attributes, Shape::array(dtype));
}

Value KernelBody::outsider(const Labelled& array, bool is_inverted) {
  const auto as_wanted = [&](Value x) { return is_inverted ? 1.0 / x : x; };
  if (region_.varies_along(array, kQueryDim) && !region_.varies_along(array, kKeyDim))
    return spread(outline_.parameter(as_wanted(by_query(region_, array))));
  Labelled inner = array;
  inner.value = outline_.generated(*array.value.get());
  return as_wanted(convert(inner.arranged(region_.axes), widened(array.value.dtype())));
}

Value KernelBody::in_place(Labelled matrices) {
  const Instruction& outer = *matrices.value.get();
  // Widening a whole cache would cost more than the attention.
  const bool is_widened =
      outer.opcode == Opcode::kConvert && matrices.value.dtype() == format_.dtype;
  matrices.value = outline_.generated(is_widened ? *outer.operand(0) : *matrices.value.get());
  return convert(as_matrices(region_, matrices, kKeyDim), format_.dtype);
}

Value KernelBody::stored(Labelled matrices, AttentionDim side) {
  const Dims features = region_.features(matrices);
  const bool stays = format_.is_for_tiles && matrices.value.dtype() == format_.dtype &&
                     region_.axes[side].size() <= 1 && features == Dims{matrices.order.back()};
  if (!stays)
    return outline_.parameter(convert(as_matrices(region_, matrices, side), format_.dtype));
  matrices.value = outline_.viewed(*matrices.value.get(), matrices.sizes[features[0]]);
  return as_matrices(region_, matrices, side);
}

void KernelBody::add_product(const Instruction& weights, AttentionDim kept, const Labelled& values,
                             bool has_features_last) {
  const AttentionDim summed = opposite(kept);
  Value left = convert(member(weights), format_.dtype);
  if (format_.is_in_place)
    return results_.push_back(batched_dot(in_place(values), 1, left, summed));
  Value right = convert(as_matrices(region_, values, summed), format_.dtype);
  if (format_.is_for_tiles) {
    const int64_t padding = round_up(right.size(1), kPitchMultiple) - right.size(1);
    left = pad_in_dim(left, summed, 0, padding);
    right = pad_in_dim(transpose(right, {0, 2, 1}), 2, 0, padding);
  }
  right = outline_.parameter(right);
  const int64_t dim = format_.is_for_tiles ? 2 : 1;
  results_.push_back(has_features_last ? batched_dot(left, summed, right, dim)
                                       : batched_dot(right, dim, left, summed));
}

Value KernelBody::finish(const Values& hints) {
  for (const Value hint : hints) outline_.unused_parameter(hint);
  return outline_.finish(tuple(results_[0], results_), hlo::kAttentionFusionKind);
}

}  // namespace jaxe::passes
