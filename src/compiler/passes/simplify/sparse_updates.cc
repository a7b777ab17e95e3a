// Keeps an update of a few elements from becoming a pass over its whole array, which in a loop
// makes the work quadratic.
#include <algorithm>

#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

constexpr int kMaxTerms = 16;
constexpr int kDeepestReader = 5;

bool is_update(const Instruction& instruction) {
  return instruction.opcode == Opcode::kDynamicUpdateSlice ||
         (instruction.opcode == Opcode::kScatter && instruction.shape.is_array());
}

bool has_one_use(const Instruction& instruction) {
  return instruction.users().size() == 1 && &instruction != instruction.parent()->root();
}

bool is_small_update(const Instruction& instruction) {
  const size_t values = instruction.opcode == Opcode::kScatter ? 2 : 1;
  return is_update(instruction) && 2 * instruction.operand(values)->shape.element_count() <=
                                       instruction.shape.element_count();
}

Value window_of(Value array, const Instruction& update) {
  return dynamic_slice(array, operands_of(update, 2), update.operand(1)->shape.dims);
}

Value with_operands(const Instruction& update, Value array, Value second) {
  Values operands = operands_of(update);
  operands[0] = array;
  operands[1] = second;
  return rebuild(update, operands);
}

// Whether `updated` is `array` after small updates, whose results nothing else sees whole.
bool stems_from(const Instruction& updated, const Instruction* array, const Instruction* reader) {
  const auto sees_little = [&](const Instruction* user) {
    return user == reader || user->opcode == Opcode::kDynamicSlice;
  };
  return &updated == array ||
         (is_small_update(updated) && &updated != updated.parent()->root() &&
          std::ranges::all_of(updated.users(), sees_little) &&
          (updated.opcode != Opcode::kScatter || !updated.attributes.indexing.index_map.empty()) &&
          stems_from(*updated.operand(0), array, &updated));
}

// What `value` would be with `to` in the place of `from`, as far as a few ops reach.
Value substituted(Instruction* value, const Instruction* from, Value to, int depth = 0) {
  if (value == from) return to;
  const bool may_repeat = hlo::is_elementwise(value->opcode) ||
                          value->opcode == Opcode::kDynamicSlice ||
                          value->opcode == Opcode::kReshape;
  if (!may_repeat || depth == kDeepestReader) return value;
  Values operands;
  bool has_changed = false;
  for (Instruction* operand : value->operands())
    has_changed |=
        operands.emplace_back(substituted(operand, from, to, depth + 1)).get() != operand;
  return has_changed ? rebuild(*value, operands) : Value(value);
}

Value update_if(Value condition, Instruction& updated, Instruction* array) {
  if (&updated == array) return array;
  const Value before = update_if(condition, *updated.operand(0), array);
  // Where it counts the two arrays are equal, and the unconditional one must not stay alive.
  const Value given = substituted(updated.operand(1), updated.operand(0), before);
  if (updated.opcode == Opcode::kDynamicUpdateSlice)
    return with_operands(updated, before, select(condition, given, window_of(before, updated)));
  // A window outside the array is dropped.
  const Value indices = convert(given, given.dtype() == DType::kS32 ? DType::kS32 : DType::kS64);
  return with_operands(updated, before, select(condition, indices, filled_like(indices, -1)));
}

// where(c, x.at[i].set(v), x)
Value push_select_into_update(Instruction& choice) {
  Instruction* scalar = splat_scalar(choice.operand(0));
  for (const size_t side : {1, 2}) {
    Instruction& updated = *choice.operand(side);
    Instruction* array = choice.operand(3 - side);
    if (scalar == nullptr || !has_one_use(updated) || !stems_from(updated, array, &choice))
      continue;
    const Value condition(scalar, &choice);
    return update_if(side == 1 ? condition : elementwise(Opcode::kNot, {condition}), updated,
                     array);
  }
  return {};
}

// Collects the updates of zeros that a value is the sum of, or returns false.
bool find_terms(Instruction& value, std::vector<Instruction*>& terms, int depth = 0) {
  if (!has_one_use(value) || depth > kMaxTerms) return false;
  if (value.opcode == Opcode::kAdd)
    return find_terms(*value.operand(0), terms, depth + 1) &&
           find_terms(*value.operand(1), terms, depth + 1);
  terms.push_back(&value);
  return is_small_update(value) && splat_value(value.operand(0)) == 0.0 &&
         (value.opcode != Opcode::kScatter || simple_combiner(*value.called[0]) == Opcode::kAdd);
}

bool is_loop_state(const Instruction& value) {
  if (is_update(value)) return is_loop_state(*value.operand(0));
  return value.opcode == Opcode::kGetTupleElement && value.operand(0)->opcode == Opcode::kParameter;
}

// The gradient of reading x[i] in a loop. As in XLA, the terms are added in another order, and a -0
// that no term touches stays -0.
Value add_updates_in_place(Instruction& sum) {
  for (const size_t side : {0, 1}) {
    std::vector<Instruction*> terms;
    if (!is_loop_state(*sum.operand(side)) || !find_terms(*sum.operand(1 - side), terms)) continue;
    Value total = operand_of(sum, side);
    for (const Instruction* term : terms) {
      const Value given = operand_of(*term, 1);
      total = with_operands(
          *term, total, term->opcode == Opcode::kScatter ? given : window_of(total, *term) + given);
    }
    return total;
  }
  return {};
}

}  // namespace

Value simplify_sparse_update(Instruction& instruction) {
  if (instruction.opcode == Opcode::kSelect) return push_select_into_update(instruction);
  return instruction.opcode == Opcode::kAdd ? add_updates_in_place(instruction) : Value();
}

}  // namespace jaxe::passes
