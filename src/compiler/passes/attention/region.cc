#include "compiler/passes/attention/region.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "compiler/hlo/inference.h"

namespace jaxe::passes {
namespace {

using hlo::kBatchDim;
using hlo::kKeyDim;
using hlo::kQueryDim;

bool is_lowest(Instruction* instruction) {
  return splat_value(instruction) == -std::numeric_limits<double>::infinity();
}

bool is_reduction_by(const Instruction& instruction, Opcode op) {
  return instruction.opcode == Opcode::kReduce && instruction.operands().size() == 2 &&
         hlo::simple_combiner(*instruction.called[0]) == op;
}

bool only_moves(const Instruction& instruction) {
  return instruction.opcode == Opcode::kReshape || instruction.opcode == Opcode::kTranspose ||
         (instruction.opcode == Opcode::kConvert && is_float(instruction.shape.dtype) &&
          bit_width(instruction.shape.dtype) >= 16 &&
          is_float(instruction.operand(0)->shape.dtype));
}

Instruction* under_moves(Instruction* instruction) {
  while (only_moves(*instruction)) instruction = instruction->operand(0);
  return instruction;
}

// The reduction that an array is a broadcast of.
std::optional<Labelled> broadcast_maximum(std::optional<Labelled> array) {
  while (array && !is_reduction_by(*array->value.get(), Opcode::kMaximum)) {
    const Instruction& op = *array->value.get();
    if (op.opcode == Opcode::kMaximum && std::ranges::any_of(op.operands(), is_lowest)) {
      array = labelled_operand(*array, is_lowest(op.operand(0)) ? 1 : 0);
    } else if (only_moves(op) || op.opcode == Opcode::kBroadcast) {
      array = labelled_operand(*array, 0);
    } else {
      return std::nullopt;
    }
  }
  return array && is_lowest(array->value->operand(1)) ? array : std::nullopt;
}

// One operand's dimensions in a dot.
struct DotOperand {
  DotOperand(const Instruction& dot, size_t number)
      : instruction(dot.operand(number)),
        batch(number == 0 ? dot.attributes.dot.lhs_batch : dot.attributes.dot.rhs_batch),
        contracting(number == 0 ? dot.attributes.dot.lhs_contracting
                                : dot.attributes.dot.rhs_contracting),
        free(hlo::free_dims(instruction->shape, contracting, batch)) {}

  // The dimensions `known` have these axes, and each of the `others` is a new one.
  Labelled labelled(const Dims& known, const AxisGroups& axes, const Dims& others,
                    Dims sizes) const {
    AxisGroups groups(instruction->shape.rank());
    for (size_t i = 0; i < known.size(); ++i) groups[known[i]] = axes[i];
    for (const int64_t dim : others) {
      if (instruction->shape.dims[dim] == 1) continue;
      groups[dim] = {std::ssize(sizes)};
      sizes.push_back(instruction->shape.dims[dim]);
    }
    Labelled result{instruction, flattened(groups), std::move(sizes)};
    // So that two dots of one array are seen to be that.
    while (result.value->opcode == Opcode::kReshape || result.value->opcode == Opcode::kTranspose) {
      const std::optional<Labelled> source = labelled_operand(result, 0);
      if (!source) break;
      result = *source;
    }
    return result;
  }

  Instruction* instruction;
  Dims batch;
  Dims contracting;
  Dims free;
};

AxisGroups picked(const AxisGroups& groups, const Dims& picks) {
  AxisGroups result;
  for (const int64_t each : picks) result.push_back(groups[each]);
  return result;
}

class Finder {
 public:
  std::optional<AttentionRegion> find(Instruction& exponential) {
    Instruction* const seed = dot_under(exponential);
    if (seed == nullptr) return std::nullopt;
    region_.exponential = &exponential;
    region_.sizes = without_ones(seed->shape.dims);
    if (!add(Labelled{seed, iota_dims(std::ssize(region_.sizes)), region_.sizes}) || !grow() ||
        !find_softmax(*seed)) {
      return std::nullopt;
    }
    for (const auto& [id, member] : region_.members) {
      if (member.value->opcode == Opcode::kDot && !add_scores(member)) return std::nullopt;
    }
    for (const auto& [id, sink] : sinks_) {
      if (sink != region_.maximum.value.get() && !add_sink(*sink)) return std::nullopt;
    }
    return std::move(region_);
  }

 private:
  // The first that the instruction is made from, one element for one.
  Instruction* dot_under(Instruction& instruction) {
    if (instruction.opcode == Opcode::kDot) return &instruction;
    if (!is_pointwise(instruction)) return nullptr;
    if (const auto known = dots_.find(&instruction); known != dots_.end()) return known->second;
    Instruction* dot = nullptr;
    for (Instruction* operand : instruction.operands()) dot = dot ? dot : dot_under(*operand);
    return dots_[&instruction] = dot;
  }

  bool add(const std::optional<Labelled>& array) {
    constexpr DType kTypes[] = {DType::kF32, DType::kBF16, DType::kF16, DType::kPred};
    if (!array || std::ranges::count(kTypes, array->value.dtype()) == 0) return false;
    const auto [entry, is_new] = region_.members.try_emplace(array->value->id(), *array);
    if (is_new) pending_.push_back(&entry->second);
    return entry->second == *array;
  }

  bool grow() {
    while (!pending_.empty()) {
      const Labelled& member = *pending_.back();
      pending_.pop_back();
      const Instruction& op = *member.value.get();
      if (&op == op.parent()->root()) return false;
      for (size_t i = 0; op.opcode != Opcode::kDot && i < op.operands().size(); ++i) {
        if (dot_under(*op.operand(i)) && !add(labelled_operand(member, i))) return false;
      }
      for (Instruction* user : op.users()) {
        if (!is_pointwise(*user)) sinks_[user->id()] = user;
        if (is_pointwise(*user) && !add(labelled_user(member, *user))) return false;
      }
    }
    return std::ranges::none_of(sinks_,
                                [&](const auto& sink) { return region_.has(*sink.second); });
  }

  std::optional<AxisGroups> axes_of(const Instruction& member) const {
    return region_.has(member) ? region_.members.at(member.id()).axes_of_dims() : std::nullopt;
  }

  // The axes of a reduction's result, and those that it reduces.
  std::optional<AxisGroups> kept_and_reduced(const Instruction& reduce) const {
    const std::optional<AxisGroups> groups = axes_of(*reduce.operand(0));
    if (!groups) return std::nullopt;
    const Dims& dims = reduce.attributes.dimensions;
    return AxisGroups{flattened(*groups, other_dims(std::ssize(*groups), dims)),
                      flattened(*groups, dims)};
  }

  bool find_softmax(const Instruction& seed) {
    const Instruction& difference = *under_moves(region_.exponential->operand(0));
    if (difference.opcode != Opcode::kSubtract || !region_.has(difference)) return false;
    const std::optional<Labelled> maximum = broadcast_maximum(region_.operand(difference, 1));
    if (!maximum) return false;
    region_.maximum = *maximum;
    region_.logits = under_moves(difference.operand(0));
    const std::optional<AxisGroups> axes = kept_and_reduced(*maximum->value.get());
    if (!axes || (*axes)[0] != maximum->order ||
        under_moves(maximum->value->operand(0)) != region_.logits) {
      return false;
    }
    const Dims batch =
        flattened(*axes_of(seed), iota_dims(std::ssize(seed.attributes.dot.lhs_batch)));
    Dims queries = other_dims(std::ssize(region_.sizes), joined(batch, (*axes)[1]));
    // Heads that share their keys come last, so that neighbours have the same mask.
    std::ranges::stable_sort(queries, std::greater(),
                             [&](int64_t axis) { return region_.sizes[axis]; });
    region_.axes = {batch, queries, (*axes)[1]};
    return true;
  }

  std::optional<AttentionDim> side_with(const Dims& axes) const {
    for (const AttentionDim side : {kQueryDim, kKeyDim}) {
      if (have_same_axes(axes, region_.axes[side])) return side;
    }
    return std::nullopt;
  }

  bool add_scores(const Labelled& member) {
    const std::optional<AxisGroups> groups = member.axes_of_dims();
    if (!groups) return false;
    const Dims batch = iota_dims(std::ssize(member.value->attributes.dot.lhs_batch));
    if (!have_same_axes(flattened(*groups, batch), region_.axes[kBatchDim])) return false;
    int64_t next = std::ssize(batch);
    for (const size_t number : {0, 1}) {
      const DotOperand operand(*member.value.get(), number);
      Dims free = iota_dims(std::ssize(operand.free));
      for (int64_t& dim : free) dim = next++;
      const std::optional<AttentionDim> side = side_with(flattened(*groups, free));
      if (!side) return false;
      region_.scores[member.value->id()][*side == kKeyDim] =
          operand.labelled(joined(operand.batch, operand.free),
                           picked(*groups, joined(batch, free)), operand.contracting, member.sizes);
    }
    return true;
  }

  bool add_sink(Instruction& sink) {
    if (sink.opcode == Opcode::kDot) return add_product(sink);
    if (!is_reduction_by(sink, Opcode::kAdd) || splat_value(sink.operand(1)) != 0.0) return false;
    const std::optional<AxisGroups> axes = kept_and_reduced(sink);
    if (!axes || side_with((*axes)[1]) != kKeyDim) return false;
    region_.sinks.push_back({{&sink, (*axes)[0], region_.sizes}, sink.operand(0)});
    return true;
  }

  bool add_product(Instruction& dot) {
    const size_t number = region_.has(*dot.operand(0)) ? 0 : 1;
    const DotOperand weights(dot, number);
    const DotOperand other(dot, 1 - number);
    const std::optional<AxisGroups> groups = axes_of(*weights.instruction);
    if (!groups || region_.has(*other.instruction)) return false;
    const Dims batch = flattened(*groups, weights.batch);
    const Dims kept = flattened(*groups, weights.free);
    const std::optional<AttentionDim> side = side_with(kept);
    if (!side || !have_same_axes(batch, region_.axes[kBatchDim])) return false;
    const Labelled values = other.labelled(
        joined(other.batch, other.contracting),
        picked(*groups, joined(weights.batch, weights.contracting)), other.free, region_.sizes);
    const Dims features = region_.features(values);
    const Dims order =
        flattened({batch, number == 0 ? kept : features, number == 0 ? features : kept});
    region_.sinks.push_back({{&dot, order, values.sizes}, weights.instruction, *side, values});
    return true;
  }

  AttentionRegion region_;
  std::unordered_map<const Instruction*, Instruction*> dots_;
  std::vector<const Labelled*> pending_;
  std::map<int, Instruction*> sinks_;
};

}  // namespace

Labelled AttentionRegion::operand(const Instruction& member, size_t number) const {
  return {member.operand(number), members.at(member.id()).order, sizes};
}

Dims AttentionRegion::features(const Labelled& matrices) const {
  return other_dims(std::ssize(matrices.sizes), iota_dims(std::ssize(sizes)));
}

bool AttentionRegion::varies_along(const Labelled& array, AttentionDim dim) const {
  return std::ranges::any_of(array.varying_axes(),
                             [&](int64_t axis) { return contains(axes[dim], axis); });
}

std::optional<AttentionRegion> find_attention(Instruction& exponential) {
  return Finder().find(exponential);
}

}  // namespace jaxe::passes
