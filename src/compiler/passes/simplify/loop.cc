#include "compiler/passes/simplify/loop.h"

#include <algorithm>

namespace jaxe::passes {
namespace {

Instruction* add_reader(Instruction& holder, const Shape& shape, int64_t index) {
  Instruction* reader =
      holder.parent()->add(Opcode::kGetTupleElement, shape, {&holder}, {.index = index});
  reader->metadata = holder.metadata;
  return reader;
}

}  // namespace

std::optional<size_t> entry_read_by(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kGetTupleElement ||
      instruction.operand(0)->opcode != Opcode::kParameter) {
    return std::nullopt;
  }
  return instruction.attributes.index;
}

Loop::Loop(Instruction& instruction) : instruction_(instruction) {
  const std::vector<Instruction*> in_body = expose(*body().parameters()[0]);
  const std::vector<Instruction*> in_condition = expose(*condition().parameters()[0]);
  const std::vector<Instruction*> results = expose(instruction);
  for (size_t i = 0; i < results.size(); ++i)
    entries_.push_back({in_body[i], in_condition[i], results[i]});
  const Values initial = leaves(operand_of(instruction, 0));
  restate(initial, hlo::leaves(body().root()));
}

std::vector<Instruction*> Loop::expose(Instruction& holder) {
  const Shape whole = holder.shape;
  const std::vector<Shape> parts = whole.leaves();
  const std::vector<Instruction*> users = holder.users();
  const bool is_root = holder.parent()->root() == &holder;
  const auto is_reader = [](const Instruction* user) {
    return user->opcode == Opcode::kGetTupleElement;
  };
  const bool is_in_form = whole.is_tuple() && whole.elements == parts && !is_root &&
                          std::all_of(users.begin(), users.end(), is_reader);
  std::vector<Instruction*> readers(parts.size());
  for (Instruction* user : is_in_form ? users : std::vector<Instruction*>()) {
    Instruction*& reader = readers[user->attributes.index];
    if (reader == nullptr) reader = user;
    user->replace_uses_with(reader);
  }
  const auto add_missing_readers = [&] {
    for (size_t i = 0; i < parts.size(); ++i) {
      if (readers[i] == nullptr) readers[i] = add_reader(holder, parts[i], static_cast<int64_t>(i));
    }
  };
  if (is_in_form) {
    add_missing_readers();
  } else {
    wrap_result(holder, [&] {
      add_missing_readers();
      return assemble(&holder, whole, Values(readers.begin(), readers.end()));
    });
    was_reshaped_ = true;
  }
  return readers;
}

void Loop::restate(const Values& initial, const Values& next) {
  Instruction* old_initial = instruction_.operand(0);
  Instruction* old_next = body().root();
  instruction_.set_operand(0, tuple(&instruction_, initial).get());
  body().set_root(tuple(old_next, next).get());
  for (Instruction* old : {old_initial, old_next}) {
    if (old->opcode == Opcode::kTuple && is_unused(*old)) old->discard();
  }
  for (Instruction* holder : {&instruction_, body().parameters()[0], condition().parameters()[0]}) {
    holder->shape = body().root()->shape;
  }
  for (size_t i = 0; i < size(); ++i) {
    for (Instruction* reader : {entry(i).in_body, entry(i).in_condition, entry(i).result}) {
      reader->attributes.index = static_cast<int64_t>(i);
    }
  }
}

std::vector<Instruction*> Loop::add_invariants(const std::vector<Instruction*>& values) {
  Values initial = operands_of(*instruction_.operand(0));
  Values next = operands_of(*body().root());
  std::vector<Instruction*> readers;
  for (Instruction* value : values) {
    readers.push_back(add_reader(*body().parameters()[0], value->shape, 0));
    entries_.push_back({readers.back(), add_reader(*condition().parameters()[0], value->shape, 0),
                        add_reader(instruction_, value->shape, 0)});
    initial.emplace_back(value);
    next.emplace_back(readers.back());
  }
  restate(initial, next);
  return readers;
}

bool Loop::remove_dead_state() {
  std::vector<bool> is_live(body().id_bound(), false);
  std::vector<const Instruction*> pending;
  for (const Instruction* each : body().instructions()) {
    if (each->has_side_effect()) pending.push_back(each);
  }
  for (const Instruction* each : condition().post_order()) {
    if (const auto index = entry_read_by(*each)) pending.push_back(entry(*index).in_body);
  }
  for (const Entry& each : entries_) {
    if (!is_unused(*each.result)) pending.push_back(each.in_body);
  }
  while (!pending.empty()) {
    const Instruction* each = pending.back();
    pending.pop_back();
    if (is_live[each->id()]) continue;
    is_live[each->id()] = true;
    pending.insert(pending.end(), each->operands().begin(), each->operands().end());
    if (const auto index = entry_read_by(*each)) pending.push_back(next(*index));
  }

  std::vector<Entry> kept;
  Values initial_values;
  Values next_values;
  for (size_t i = 0; i < size(); ++i) {
    if (!is_live[entry(i).in_body->id()]) continue;
    kept.push_back(entry(i));
    initial_values.emplace_back(initial(i));
    next_values.emplace_back(next(i));
  }
  if (kept.size() == size()) return false;
  entries_ = std::move(kept);
  restate(initial_values, next_values);
  return true;
}

std::vector<Instruction*> loops_of(const Module& module) {
  std::vector<Instruction*> loops;
  for (const Computation* computation : module.control_flow_computations()) {
    for (Instruction* instruction : computation->post_order()) {
      if (instruction->opcode == Opcode::kWhile) loops.push_back(instruction);
    }
  }
  return loops;
}

}  // namespace jaxe::passes
