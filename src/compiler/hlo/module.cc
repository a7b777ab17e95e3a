#include "compiler/hlo/module.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace jaxe::hlo {
namespace {

constexpr size_t kMaxUsersToSearch = 16;

enum class Visit : uint8_t { kNotYet, kOpen, kDone };

// Appends what `start` needs and is not in `order` yet. The stack is explicit because chains of
// operands can be as long as the program.
void append_post_order(Instruction* start, std::vector<Visit>& visits,
                       std::vector<Instruction*>& order) {
  if (visits[start->id()] != Visit::kNotYet) return;
  visits[start->id()] = Visit::kOpen;
  std::vector<std::pair<Instruction*, size_t>> stack = {{start, 0}};
  while (!stack.empty()) {
    Instruction* instruction = stack.back().first;
    const size_t edge = stack.back().second++;
    const auto& controls = instruction->control_predecessors;
    if (edge == controls.size() + instruction->operands().size()) {
      visits[instruction->id()] = Visit::kDone;
      order.push_back(instruction);
      stack.pop_back();
      continue;
    }
    Instruction* next =
        edge < controls.size() ? controls[edge] : instruction->operand(edge - controls.size());
    if (visits[next->id()] == Visit::kOpen) invalid(describe(*next), " depends on itself");
    if (visits[next->id()] == Visit::kDone) continue;
    visits[next->id()] = Visit::kOpen;
    stack.emplace_back(next, 0);
  }
}

template <typename Follow>
void append_callees_first(Computation* computation, const Follow& follow,
                          std::unordered_set<const Computation*>& seen,
                          std::vector<Computation*>& order) {
  if (!seen.insert(computation).second) return;
  for (const Instruction* instruction : computation->post_order()) {
    if (!follow(*instruction)) continue;
    for (Computation* callee : instruction->called) {
      append_callees_first(callee, follow, seen, order);
    }
  }
  order.push_back(computation);
}

template <typename Follow>
std::vector<Computation*> callees_first(Computation* entry, const Follow& follow) {
  std::unordered_set<const Computation*> seen;
  std::vector<Computation*> order;
  append_callees_first(entry, follow, seen, order);
  return order;
}

bool has_own_side_effect(const Instruction& instruction) {
  return instruction.attributes.custom_call.has_side_effect || instruction.opcode == Opcode::kRng ||
         instruction.opcode == Opcode::kUnknown;
}

// Combiners, comparators and fusions are pure, so there is no need to look inside them.
bool can_call_side_effects(const Instruction& instruction) {
  return is_control_flow(instruction) || instruction.opcode == Opcode::kCall ||
         instruction.opcode == Opcode::kScan;
}

}  // namespace

size_t Instruction::position_of(const Instruction* user) const {
  if (!user_positions_) return std::find(users_.begin(), users_.end(), user) - users_.begin();
  const auto found = user_positions_->find(user);
  return found == user_positions_->end() ? users_.size() : found->second;
}

void Instruction::add_use(Instruction* user) {
  const size_t position = position_of(user);
  if (position < users_.size()) {
    ++use_counts_[position];
    return;
  }
  users_.push_back(user);
  use_counts_.push_back(1);
  if (user_positions_) {
    user_positions_->emplace(user, position);
  } else if (users_.size() > kMaxUsersToSearch) {
    user_positions_ = std::make_unique<std::unordered_map<const Instruction*, size_t>>();
    for (size_t i = 0; i < users_.size(); ++i) user_positions_->emplace(users_[i], i);
  }
}

void Instruction::remove_use(const Instruction* user) {
  const size_t position = position_of(user);
  if (--use_counts_[position] > 0) return;
  users_[position] = users_.back();
  use_counts_[position] = use_counts_.back();
  if (user_positions_) {
    (*user_positions_)[users_[position]] = position;
    user_positions_->erase(user);
  }
  users_.pop_back();
  use_counts_.pop_back();
}

void Instruction::set_operand(size_t i, Instruction* operand) {
  if (operand == operands_.at(i)) return;
  if (operand->parent_ != parent_) internal(describe(*operand), " is in another computation");
  operands_[i]->remove_use(this);
  operands_[i] = operand;
  operand->add_use(this);
}

void Instruction::set_operands(std::vector<Instruction*> operands) {
  for (Instruction* operand : operands) {
    if (operand->parent_ != parent_) internal(describe(*operand), " is in another computation");
    operand->add_use(this);
  }
  for (Instruction* operand : operands_) operand->remove_use(this);
  operands_ = std::move(operands);
}

void Instruction::replace_uses_with(Instruction* replacement) {
  for (Instruction* user : std::vector(users_)) {
    if (user == replacement) continue;
    for (size_t i = 0; i < user->operands_.size(); ++i) {
      if (user->operands_[i] == this) user->set_operand(i, replacement);
    }
  }
  if (parent_->root() == this) parent_->set_root(replacement);
}

bool Instruction::has_side_effect() const {
  if (has_own_side_effect(*this)) return true;
  if (!can_call_side_effects(*this)) return false;
  std::vector<const Computation*> pending(called.begin(), called.end());
  std::unordered_set<const Computation*> seen;
  while (!pending.empty()) {
    const Computation* computation = pending.back();
    pending.pop_back();
    if (!seen.insert(computation).second) continue;
    for (const Instruction* instruction : computation->instructions()) {
      if (has_own_side_effect(*instruction)) return true;
      if (!can_call_side_effects(*instruction)) continue;
      pending.insert(pending.end(), instruction->called.begin(), instruction->called.end());
    }
  }
  return false;
}

void Instruction::discard() {
  opcode = Opcode::kTuple;
  shape = Shape::tuple({});
  attributes = {};
  called.clear();
  set_operands({});
}

Instruction* Computation::add(Opcode opcode, Shape shape, std::vector<Instruction*> operands,
                              Attributes attributes, std::vector<Computation*> called) {
  Instruction* instruction = instructions_.emplace_back(std::make_unique<Instruction>()).get();
  instruction->opcode = opcode;
  instruction->shape = std::move(shape);
  instruction->attributes = std::move(attributes);
  instruction->called = std::move(called);
  instruction->name = name_of(opcode);
  instruction->id_ = id_bound_++;
  instruction->parent_ = this;
  instruction->set_operands(std::move(operands));
  return instruction;
}

Instruction* Computation::add_parameter(Shape shape) {
  Instruction* parameter = add(Opcode::kParameter, std::move(shape));
  parameter->attributes.index = std::ssize(parameters_);
  parameters_.push_back(parameter);
  return parameter;
}

Instruction* Computation::add_clone(const Instruction& original,
                                    std::vector<Instruction*> operands) {
  Instruction* clone = original.opcode == Opcode::kParameter
                           ? add_parameter(original.shape)
                           : add(original.opcode, original.shape, std::move(operands),
                                 original.attributes, original.called);
  clone->name = original.name;
  clone->metadata = original.metadata;
  return clone;
}

std::vector<Instruction*> Computation::instructions(int first) const {
  auto each = std::partition_point(instructions_.begin(), instructions_.end(),
                                   [&](const auto& earlier) { return earlier->id() < first; });
  std::vector<Instruction*> all;
  for (; each != instructions_.end(); ++each) all.push_back(each->get());
  return all;
}

std::vector<Instruction*> Computation::post_order(const std::vector<Instruction*>& first) const {
  std::vector<Visit> visits(id_bound_, Visit::kNotYet);
  std::vector<Instruction*> order;
  order.reserve(instructions_.size());
  for (Instruction* parameter : parameters_) append_post_order(parameter, visits, order);
  for (Instruction* instruction : first) append_post_order(instruction, visits, order);
  for (const auto& instruction : instructions_) {
    if (instruction->has_side_effect()) append_post_order(instruction.get(), visits, order);
  }
  if (root_ != nullptr) append_post_order(root_, visits, order);
  return order;
}

bool Computation::has_side_effect() const {
  return std::any_of(instructions_.begin(), instructions_.end(),
                     [](const auto& instruction) { return instruction->has_side_effect(); });
}

void Computation::remove_dead() {
  const std::vector<Instruction*> order = post_order();
  if (order.size() == instructions_.size()) return;
  std::vector<bool> is_dead(id_bound_, true);
  for (const Instruction* instruction : order) is_dead[instruction->id()] = false;
  for (const auto& instruction : instructions_) {
    if (is_dead[instruction->id()]) instruction->set_operands({});
  }
  const auto dead = [&](const auto& instruction) -> bool { return is_dead[instruction->id()]; };
  std::erase_if(schedule, dead);
  std::erase_if(instructions_, dead);
}

Computation* Module::add_computation(const std::string& name) {
  Computation* computation = computations_.emplace_back(std::make_unique<Computation>()).get();
  // The number tells apart computations that are given the same name.
  computation->name = concat(name, '.', computations_added_++);
  computation->parent_ = this;
  return computation;
}

Computation* Module::add_clone(const Computation& original) {
  Computation* clone = add_computation(original.name);
  for (const Instruction* parameter : original.parameters()) clone->add_clone(*parameter, {});
  clone->set_root(clone_into(*clone, original, clone->parameters()));
  return clone;
}

std::vector<Computation*> Module::post_order() const {
  return callees_first(entry_, [](const Instruction&) { return true; });
}

std::vector<Computation*> Module::control_flow_computations() const {
  return callees_first(entry_, is_control_flow);
}

void Module::remove_dead() {
  const std::vector<Computation*> order = post_order();
  for (Computation* computation : order) computation->remove_dead();
  const std::unordered_set<const Computation*> live(order.begin(), order.end());
  std::erase_if(computations_, [&](const auto& entry) { return !live.contains(entry.get()); });
}

Instruction* clone_into(Computation& target, const Computation& source,
                        const std::vector<Instruction*>& arguments) {
  std::vector<Instruction*> clones(source.id_bound());
  const auto clones_of = [&](std::vector<Instruction*> instructions) {
    for (Instruction*& instruction : instructions) instruction = clones[instruction->id()];
    return instructions;
  };
  for (const Instruction* original : source.post_order()) {
    Instruction*& clone = clones[original->id()];
    if (original->opcode == Opcode::kParameter) {
      clone = arguments.at(original->attributes.index);
    } else {
      clone = target.add_clone(*original, clones_of(original->operands()));
      clone->control_predecessors = clones_of(original->control_predecessors);
    }
  }
  return clones[source.root()->id()];
}

std::string_view Metadata::frontend_attribute(std::string_view name) const {
  for (const auto& [key, value] : frontend_attributes) {
    if (key == name) return value;
  }
  return {};
}

std::string describe(const Instruction& instruction) {
  std::string text = instruction.opcode == Opcode::kUnknown
                         ? instruction.attributes.unknown_opcode
                         : std::string(name_of(instruction.opcode));
  if (instruction.opcode == Opcode::kCustomCall) {
    text += concat(" \"", instruction.attributes.custom_call.target, '"');
  }
  text += concat(' ', instruction.shape.to_string());
  const Module* module = instruction.parent()->parent();
  if (module == nullptr) return text;
  return concat(text, ' ', describe_origin(*module, instruction.metadata, instruction.name));
}

std::string source_line_of(const Module& module, const Metadata& metadata) {
  const bool has_frame =
      metadata.stack_frame > 0 && metadata.stack_frame <= std::ssize(module.stack_frames);
  const SourceLine source = has_frame ? module.stack_frames[metadata.stack_frame - 1]
                                      : SourceLine{metadata.source_file, metadata.source_line};
  return source.file.empty() ? "" : concat(source.file, ':', source.line);
}

std::string describe_origin(const Module& module, const Metadata& metadata,
                            const std::string& name) {
  const std::string source = source_line_of(module, metadata);
  return concat('(', metadata.op_name.empty() ? name : metadata.op_name, ')',
                source.empty() ? "" : " at ", source);
}

}  // namespace jaxe::hlo
