#include "compiler/passes/attention/outline.h"

#include <algorithm>

namespace jaxe::passes {
namespace {

bool is_free(const Instruction& instruction) {
  using enum Opcode;
  constexpr Opcode kViews[] = {kBroadcast, kIota, kReshape, kReverse, kSlice, kTranspose};
  return std::ranges::count(kViews, instruction.opcode) > 0 ||
         (instruction.opcode == kConstant && instruction.shape.element_count() == 1);
}

bool can_be_generated(const Instruction& instruction) {
  return is_free(instruction) || is_elementwise(instruction.opcode) ||
         instruction.opcode == Opcode::kGather || instruction.opcode == Opcode::kDynamicSlice;
}

}  // namespace

Outline::Outline(const Instruction& origin)
    : origin_(origin), body_(origin.parent()->parent()->add_computation("fused")) {}

Value Outline::parameter(Value outer) {
  Instruction*& known = parameters_[outer.get()];
  if (known == nullptr) known = unused_parameter(outer).get();
  return {known, &origin_};
}

Value Outline::unused_parameter(Value outer) {
  operands_.push_back(outer.get());
  return {body_->add_parameter(outer->shape), &origin_};
}

int64_t Outline::largest_source(const Instruction& outer) {
  if (!can_be_generated(outer)) return outer.shape.element_count();
  if (const auto known = largest_sources_.find(&outer); known != largest_sources_.end())
    return known->second;
  int64_t largest = 1;
  for (const Instruction* operand : outer.operands())
    largest = std::max(largest, largest_source(*operand));
  return largest_sources_[&outer] = largest;
}

Value Outline::generated(Instruction& outer) {
  if (const auto known = clones_.find(&outer); known != clones_.end()) return known->second;
  if (!is_free(outer) && outer.shape.element_count() <= largest_source(outer))
    return parameter(&outer);
  std::vector<Instruction*> operands;
  for (Instruction* operand : outer.operands()) operands.push_back(generated(*operand).get());
  return clones_[&outer] = body_->add_clone(outer, std::move(operands));
}

Value Outline::viewed(Instruction& outer, int64_t run) {
  const Dims& dims = outer.shape.dims;
  const hlo::Attributes& attributes = outer.attributes;
  const bool keeps_runs =
      outer.opcode == Opcode::kReshape ||
      (!dims.empty() && dims.back() % run == 0 &&
       ((outer.opcode == Opcode::kTranspose &&
         attributes.dimensions.back() == outer.shape.rank() - 1) ||
        (outer.opcode == Opcode::kSlice && attributes.slice.back().stride == 1)));
  if (!keeps_runs) return parameter(&outer);
  return {body_->add_clone(outer, {viewed(*outer.operand(0), run).get()}), &origin_};
}

Value Outline::finish(Value root, std::string_view kind) {
  body_->set_root(root.get());
  Instruction* fusion = origin_.parent()->add(Opcode::kFusion, root->shape, operands_,
                                              {.fusion_kind = std::string(kind)}, {body_});
  fusion->metadata = origin_.metadata;
  return fusion;
}

}  // namespace jaxe::passes
