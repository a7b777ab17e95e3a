// A reduction of transposed arrays reads them as they lie, and transposes its smaller result.
#include <algorithm>
#include <unordered_map>

#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

constexpr size_t kMaxOps = 32;

// The elementwise ops under a reduce, as far as transposes in one order and broadcasts.
class Expression {
 public:
  // Returns whether it is such an expression.
  bool add(Instruction& value) {
    if (std::ranges::count(members_, &value) > 0) return true;
    if (value.opcode == Opcode::kTranspose) {
      if (order_.empty()) order_ = value.attributes.dimensions;
      // A matmul writes its result in any order for free.
      const Opcode source = value.operand(0)->opcode;
      if (order_ != value.attributes.dimensions || source == Opcode::kDot ||
          source == Opcode::kConvolution) {
        return false;
      }
    } else if (value.opcode != Opcode::kBroadcast) {
      if (!is_elementwise(value.opcode) || ++ops_ > kMaxOps) return false;
      for (Instruction* operand : value.operands()) {
        if (!add(*operand)) return false;
      }
    }
    members_.push_back(&value);
    return true;
  }

  const Dims& order() const { return order_; }

  // What others read too is likely to be stored, and then lies well.
  bool is_private_to(const Instruction& reduce) const {
    return std::ranges::all_of(members_, [&](const Instruction* member) {
      return !is_elementwise(member->opcode) ||
             std::ranges::all_of(member->users(), [&](const Instruction* user) {
               return user == &reduce || std::ranges::count(members_, user) > 0;
             });
    });
  }

  Value untransposed(const Instruction& reduce) const {
    Dims dims(order_.size());
    for (size_t i = 0; i < dims.size(); ++i) dims[order_[i]] = reduce.operand(0)->shape.dims[i];
    std::unordered_map<const Instruction*, Value> clones;
    for (const Instruction* member : members_) {
      Values operands = operands_of(*member);
      if (member->opcode == Opcode::kTranspose) {
        clones[member] = operands[0];
      } else if (member->opcode == Opcode::kBroadcast) {
        clones[member] = broadcast(operands[0], dims, pick(order_, member->attributes.dimensions));
      } else {
        for (Value& operand : operands) operand = {clones.at(operand.get()).get(), member};
        clones[member] = rebuild(*member, operands);
      }
    }
    return {clones.at(reduce.operand(0)).get(), &reduce};
  }

 private:
  std::vector<Instruction*> members_;  // operands first
  Dims order_;
  size_t ops_ = 0;
};

}  // namespace

// The order in which a plain combiner meets the elements is open, in XLA too.
Value simplify_transposed_reduction(Instruction& reduce) {
  if (reduce.opcode != Opcode::kReduce || !hlo::simple_combiner(*reduce.called[0])) return {};
  Expression expression;
  if (!expression.add(*reduce.operand(0))) return {};
  const Dims& order = expression.order();
  if (order.empty() || order.back() == std::ssize(order) - 1 || !expression.is_private_to(reduce))
    return {};
  Dims reduced = pick(order, reduce.attributes.dimensions);
  std::ranges::sort(reduced);
  const Dims kept = other_dims(std::ssize(order), reduced);
  Dims places;
  for (const int64_t dim : order) {
    if (contains(kept, dim)) places.push_back(std::ranges::find(kept, dim) - kept.begin());
  }
  const Value input = expression.untransposed(reduce);
  return transpose(build(input, Opcode::kReduce, {input, operand_of(reduce, 1)},
                         {.dimensions = reduced}, {}, reduce.called),
                   places);
}

}  // namespace jaxe::passes
