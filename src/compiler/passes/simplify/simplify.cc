// One sweep over each computation, operands first. What a rule builds is simplified at once, so
// every instruction is met after its operands have taken their final form.
#include <algorithm>
#include <unordered_set>

#include "base/hash.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

Value take_constant_branch(Instruction& conditional) {
  if (conditional.operand(0)->opcode != Opcode::kConstant || conditional.has_side_effect())
    return {};
  const auto last = static_cast<double>(conditional.called.size() - 1);
  double selector = splat_value(conditional.operand(0)).value_or(last);
  if (conditional.operand(0)->shape.dtype == DType::kPred) selector = 1 - selector;
  const auto branch = static_cast<size_t>(selector < 0 ? last : std::min(selector, last));
  return clone_into(*conditional.parent(), *conditional.called[branch],
                    {conditional.operand(branch + 1)});
}

Value simplify_structure(Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kGetTupleElement:
      return forward_tuple_element(instruction);
    case Opcode::kCopy:
      return instruction.operand(0);
    case Opcode::kConditional:
      return take_constant_branch(instruction);
    default:
      return {};
  }
}

constexpr std::array<Rule, 9> kRules = {
    simplify_structure,     eliminate_zero_size,  fold_constant,
    simplify_elementwise,   simplify_movement,    simplify_indexing,
    simplify_sparse_update, simplify_contraction, simplify_transposed_reduction};

bool are_alike(const Computation* a, const Computation* b);

bool do_the_same(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.shape == b.shape && a.attributes == b.attributes &&
         std::equal(a.called.begin(), a.called.end(), b.called.begin(), b.called.end(), are_alike);
}

bool are_alike(const Computation* a, const Computation* b) {
  if (a == b) return true;
  const std::vector<Instruction*> first = a->post_order();
  const std::vector<Instruction*> second = b->post_order();
  if (first.size() != second.size()) return false;
  std::vector<const Instruction*> clones(a->id_bound());
  const auto correspond = [&](const Instruction* x, const Instruction* y) {
    return clones[x->id()] == y;
  };
  for (size_t i = 0; i < first.size(); ++i) {
    const auto& mine = first[i]->operands();
    const auto& theirs = second[i]->operands();
    if (!do_the_same(*first[i], *second[i]) ||
        !std::equal(mine.begin(), mine.end(), theirs.begin(), theirs.end(), correspond)) {
      return false;
    }
    clones[first[i]->id()] = second[i];
  }
  return correspond(a->root(), b->root());
}

// An instruction with the hash that it had when it entered the table.
struct Entry {
  explicit Entry(Instruction* subject) : instruction(subject) {
    const hlo::Attributes& attributes = subject->attributes;
    const bool commutes = has_flag(subject->opcode, hlo::kCommutative);
    for (const Instruction* operand : subject->operands()) {
      hash = commutes ? hash + hash_combine(1, operand->id()) : hash_combine(hash, operand->id());
    }
    for (const int64_t value : {static_cast<int64_t>(subject->opcode),
                                static_cast<int64_t>(subject->shape.dtype), attributes.index}) {
      hash = hash_combine(hash, value);
    }
    for (const int64_t dim : subject->shape.dims) hash = hash_combine(hash, dim);
    for (const hlo::SliceDim& dim : attributes.slice) hash = hash_combine(hash, dim.start);
    for (const hlo::PadDim& dim : attributes.padding) hash = hash_combine(hash, dim.low);
    hash = hash_combine(hash, std::hash<std::string>()(attributes.literal));
    hash = hash_combine(hash, std::hash<std::string>()(attributes.backend_config));
  }

  bool operator==(const Entry& other) const {
    const auto& mine = instruction->operands();
    const auto& theirs = other.instruction->operands();
    const bool commutes = has_flag(instruction->opcode, hlo::kCommutative);
    return hash == other.hash &&
           (mine == theirs ||
            (commutes && std::equal(mine.begin(), mine.end(), theirs.rbegin(), theirs.rend()))) &&
           do_the_same(*instruction, *other.instruction);
  }

  Instruction* instruction;
  uint64_t hash = 0;
};

struct EntryHash {
  size_t operator()(const Entry& entry) const { return entry.hash; }
};

bool may_be_removed(const Instruction& instruction) {
  return instruction.opcode != Opcode::kParameter && !instruction.has_side_effect();
}

// Cuts dead instructions loose, so that rules can trust the number of an instruction's users.
void release(Instruction* dead) {
  std::vector<Instruction*> pending = {dead};
  while (!pending.empty()) {
    Instruction* instruction = pending.back();
    pending.pop_back();
    if (!is_unused(*instruction) || !may_be_removed(*instruction)) continue;
    pending.insert(pending.end(), instruction->operands().begin(), instruction->operands().end());
    instruction->set_operands({});
  }
}

Instruction* apply_rules(Instruction& instruction) {
  for (const Rule rule : kRules) {
    if (const Value replacement = rule(instruction)) return replacement.get();
  }
  return nullptr;
}

void simplify(Computation& computation) {
  std::unordered_set<Entry, EntryHash> seen;
  std::vector<Instruction*> pending = computation.post_order();
  std::reverse(pending.begin(), pending.end());
  while (!pending.empty()) {
    Instruction* instruction = pending.back();
    pending.pop_back();
    if (!may_be_removed(*instruction)) continue;
    if (is_unused(*instruction)) {
      release(instruction);
      continue;
    }
    const int first_new = computation.id_bound();
    Instruction* replacement = apply_rules(*instruction);
    const std::vector<Instruction*> made = computation.instructions(first_new);
    if (replacement == nullptr &&
        instruction->attributes.custom_call.target != kUninitializedTarget) {
      replacement = seen.emplace(instruction).first->instruction;
    }
    pending.insert(pending.end(), made.rbegin(), made.rend());
    if (replacement == nullptr || replacement == instruction) continue;
    instruction->replace_uses_with(replacement);
    release(instruction);
  }
  computation.remove_dead();
}

}  // namespace

Value forward_tuple_element(Instruction& instruction) {
  if (instruction.opcode != Opcode::kGetTupleElement ||
      instruction.operand(0)->opcode != Opcode::kTuple)
    return {};
  return instruction.operand(0)->operand(instruction.attributes.index);
}

void simplify(Module& module) {
  for (Computation* computation : unfused_computations(module)) simplify(*computation);
  module.remove_dead();
}

}  // namespace jaxe::passes
