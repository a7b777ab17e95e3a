#include "compiler/passes/attention/masks.h"

#include <algorithm>

#include "compiler/passes/attention/outline.h"

namespace jaxe::passes {
namespace {

// A logit this far below the largest has a weight of zero in float32.
constexpr double kUnderflow = 256;
// A bias below this masks. Half of it is left for the score beside it, which means nothing anyway
// once its rounding error passes 1.
constexpr double kMaskingBias = -1e8;

Value is_unmasked(Outline& outline, const Mask::Condition& condition, const AxisGroups& axes) {
  Labelled source = condition.source;
  source.value = outline.generated(*source.value.get());
  const Value x = source.arranged(axes);
  if (x.dtype() != DType::kPred) {
    return hlo::elementwise(Opcode::kNot,
                            {compare(Direction::kLe, convert(x, DType::kF32), kMaskingBias)});
  }
  return condition.wanted ? x : hlo::elementwise(Opcode::kNot, {x});
}

// The least or the greatest unmasked position, which is searched for only once along the axes on
// which the mask does not depend.
Value extreme_position(const AttentionRegion& region, const Mask& mask, const AxisGroups& groups,
                       Opcode extreme) {
  Dims varying;
  for (const Mask::Condition& condition : mask.conditions)
    varying = joined(std::move(varying), condition.source.varying_axes());
  const Dims axes = flattened(groups);
  AxisGroups singles;
  std::vector<hlo::SliceDim> bounds;
  for (const int64_t axis : axes) {
    singles.push_back({axis});
    bounds.push_back({0, contains(varying, axis) ? region.sizes[axis] : 1});
  }
  Outline outline(*region.logits);
  Value all;
  for (const Mask::Condition& condition : mask.conditions) {
    const Value holds = slice(is_unmasked(outline, condition, singles), bounds);
    all = all ? all & holds : holds;
  }

  const Dims kept = iota_dims(std::ssize(groups[0]) + std::ssize(groups[1]));
  const Dims searched = other_dims(all.rank(), kept);
  const Dims sizes = pick(region.sizes, axes);
  const Dims strides = row_major_strides(sizes);
  const bool is_end = extreme == Opcode::kMaximum;
  Value position = filled(all, Shape::array(DType::kS32, all.dims()), is_end ? 1 : 0);
  for (const int64_t dim : searched) {
    const Value last = filled_like(position, is_end ? static_cast<double>(sizes[dim] - 1) : 0);
    position = position + (all.size(dim) > 1 ? iota(all, DType::kS32, all.dims(), dim) : last) *
                              static_cast<double>(strides[dim]);
  }
  const Value none =
      scalar(all, DType::kS32, is_end ? 0 : static_cast<double>(product(pick(sizes, searched))));
  const Value found =
      outline.finish(reduce(select(all, position, none), extreme, none, searched), "kInput");

  Dims places = kept;
  std::erase_if(places, [&](int64_t dim) { return found.size(dim) == 1; });
  return reshape(broadcast(reshape(found, pick(sizes, places)), pick(sizes, kept), places),
                 {product(pick(region.sizes, groups[0])), product(pick(region.sizes, groups[1]))});
}

}  // namespace

Mask find_mask(const AttentionRegion& region) {
  Mask mask;
  // What the ops after the one at hand do to a masked logit.
  double scale = 1;
  bool has_bias = false;
  const auto add = [&](const Mask::Condition& condition, double filler) {
    const double logit = filler * scale;
    if (!(logit <= (has_bias ? kMaskingBias : -4 * kUnderflow))) return;
    mask.conditions.push_back(condition);
    mask.threshold = std::max(mask.threshold, logit / 2 + kUnderflow);
  };
  for (const Instruction* op = region.logits; op->opcode != Opcode::kDot;) {
    const std::vector<Instruction*>& operands = op->operands();
    const auto is_member = [&](const Instruction* each) { return region.has(*each); };
    if (std::ranges::count_if(operands, is_member) != 1) break;
    const size_t number = std::ranges::find_if(operands, is_member) - operands.begin();
    if (op->opcode == Opcode::kSelect && number != 0) {
      const std::optional<double> filler = splat_value(operands[3 - number]);
      if (filler) add({region.operand(*op, 0), number == 1}, *filler);
      // Another filler may unmask what was masked before.
      if (mask.conditions.empty() || mask.conditions.back().source.value.get() != operands[0])
        break;
    } else if (op->opcode == Opcode::kAdd) {
      const Labelled bias = region.operand(*op, 1 - number);
      // Searching a bias that no two heads share would cost a pass over all of it.
      if (const size_t count = bias.varying_axes().size(); count > 0 && count < bias.order.size())
        add({bias}, kMaskingBias);
      has_bias = true;
    } else if (op->opcode == Opcode::kMultiply) {
      scale *= splat_value(operands[1 - number]).value_or(0);
      if (!(scale > 0)) break;
    } else if (is_elementwise(op->opcode) && op->opcode != Opcode::kConvert) {
      break;
    }
    op = operands[number];
    if (op->shape.dtype == DType::kPred) break;
  }
  return mask;
}

UnmaskedRanges::Range UnmaskedRanges::of(const AttentionRegion& region, const Mask& mask,
                                         AttentionDim side) {
  const AxisGroups axes{region.axes[hlo::kBatchDim], region.axes[side],
                        region.axes[opposite(side)]};
  for (const Entry& entry : entries_) {
    if (entry.conditions == mask.conditions && entry.axes == axes) return entry.range;
  }
  entries_.push_back({mask.conditions,
                      axes,
                      {extreme_position(region, mask, axes, Opcode::kMinimum),
                       extreme_position(region, mask, axes, Opcode::kMaximum)}});
  return entries_.back().range;
}

}  // namespace jaxe::passes
