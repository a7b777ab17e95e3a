#include "compiler/passes/patterns.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/hlo/combiners.h"
#include "compiler/hlo/literal.h"
#include "compiler/passes/passes.h"

namespace jaxe::passes {

std::vector<Computation*> unfused_computations(const Module& module) {
  std::vector<Computation*> all = module.post_order();
  std::unordered_set<const Computation*> unfused = {module.entry()};
  for (auto caller = all.rbegin(); caller != all.rend(); ++caller) {
    if (!unfused.contains(*caller)) continue;
    for (const Instruction* instruction : (*caller)->instructions()) {
      if (instruction->opcode == Opcode::kFusion) continue;
      unfused.insert(instruction->called.begin(), instruction->called.end());
    }
  }
  std::erase_if(all, [&](const Computation* each) { return !unfused.contains(each); });
  return all;
}

void rewrite_all(Module& module, const std::function<Value(Instruction&)>& rule) {
  for (const Computation* computation : unfused_computations(module)) {
    for (Instruction* instruction : computation->post_order()) {
      const Value replacement = rule(*instruction);
      if (!replacement) continue;
      instruction->replace_uses_with(replacement.get());
      instruction->discard();
    }
  }
  module.remove_dead();
}

void complete_schedules(const Module& module) {
  for (Computation* each : module.post_order()) {
    if (!each->schedule.empty()) each->schedule = each->post_order(each->schedule);
  }
}

void wrap_result(Instruction& instruction, const std::function<Value()>& wrap) {
  Instruction* stand_in = instruction.parent()->add(Opcode::kTuple, Shape::tuple({}));
  instruction.replace_uses_with(stand_in);
  stand_in->replace_uses_with(wrap().get());
}

Value uninitialized(Value origin, const Shape& shape) {
  return hlo::build(origin, Opcode::kCustomCall, {},
                    {.custom_call = {std::string(kUninitializedTarget)}}, shape);
}

bool forget_layouts(Shape& shape) {
  bool had_any = !shape.minor_to_major.empty();
  shape.minor_to_major.clear();
  for (Shape& element : shape.elements) had_any |= forget_layouts(element);
  return had_any;
}

bool is_unused(const Instruction& instruction) {
  return instruction.users().empty() && instruction.parent()->root() != &instruction;
}

bool is_empty_array(const Shape& shape) { return shape.is_array() && contains(shape.dims, 0); }

Dims without_ones(const Dims& dims) {
  Dims kept = dims;
  std::erase(kept, 1);
  return kept;
}

Instruction* splat_scalar(Instruction* instruction) {
  if (instruction->opcode == Opcode::kBroadcast) instruction = instruction->operand(0);
  return instruction->shape.is_array() && instruction->shape.rank() == 0 ? instruction : nullptr;
}

std::optional<double> splat_value(Instruction* instruction) {
  const Instruction* scalar = splat_scalar(instruction);
  if (scalar == nullptr || scalar->opcode != Opcode::kConstant || is_complex(scalar->shape.dtype)) {
    return std::nullopt;
  }
  const DType dtype = scalar->shape.dtype;
  return hlo::decode_real(dtype, hlo::read_bits(scalar->attributes.literal, dtype, 0));
}

std::optional<int64_t> clamped_index(const Instruction& index, int64_t highest) {
  if (index.opcode != Opcode::kConstant) return std::nullopt;
  const DType dtype = index.shape.dtype;
  const int64_t value =
      hlo::decode_integer(dtype, hlo::read_bits(index.attributes.literal, dtype, 0));
  return value < 0 && is_unsigned(dtype) ? highest : std::clamp<int64_t>(value, 0, highest);
}

bool is_identity(Opcode combiner, Instruction* instruction) {
  const Instruction* scalar = splat_scalar(instruction);
  return scalar != nullptr && scalar->opcode == Opcode::kConstant &&
         identity_of(combiner, scalar->shape.dtype) == scalar->attributes.literal;
}

}  // namespace jaxe::passes
