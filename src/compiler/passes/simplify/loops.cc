#include <algorithm>
#include <map>

#include "compiler/hlo/trip_count.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/routines.h"
#include "compiler/passes/simplify/loop.h"

namespace jaxe::passes {
namespace {

// A hoisted value this small is never a burden, whatever it is computed from.
constexpr int64_t kNegligibleBytes = 4096;
// What one loop may keep beyond that, of values that are costly to compute.
constexpr int64_t kBudgetBytes = int64_t{128} << 20;

bool is_made_from_nothing(const Instruction& instruction) {
  const Instruction& source =
      instruction.opcode == Opcode::kBroadcast ? *instruction.operand(0) : instruction;
  return source.opcode == Opcode::kConstant || source.opcode == Opcode::kIota;
}

Instruction* remake_in(Computation& target, const Instruction& original) {
  if (original.operands().empty()) return target.add_clone(original, {});
  return target.add_clone(original, {remake_in(target, *original.operand(0))});
}

// Returns whether there were any uses.
bool redirect(Instruction* from, Instruction* to) {
  const bool is_used = !is_unused(*from);
  from->replace_uses_with(to);
  return is_used;
}

void merge_entries(const Loop::Entry& from, const Loop::Entry& to) {
  from.in_body->replace_uses_with(to.in_body);
  from.in_condition->replace_uses_with(to.in_condition);
  from.result->replace_uses_with(to.result);
}

// The constant that the entry adds to itself in each iteration. The root stands for nothing added.
const Instruction* increment_of(const Loop& loop, size_t i) {
  const Instruction* next = loop.next(i);
  if (loop.is_invariant(i)) return loop.body().root();
  const bool counts = next->opcode == Opcode::kAdd && next->operand(0) == loop.entry(i).in_body &&
                      next->operand(1)->opcode == Opcode::kConstant;
  return counts ? next->operand(1) : nullptr;
}

// Merges the entries that start equal and stay equal.
bool merge_duplicates(const Loop& loop) {
  bool has_changed = false;
  std::map<std::pair<int, int>, size_t> first_of_its_kind;
  for (size_t i = 0; i < loop.size(); ++i) {
    const Instruction* increment = increment_of(loop, i);
    if (increment == nullptr) continue;
    const size_t first =
        first_of_its_kind.try_emplace({loop.initial(i)->id(), increment->id()}, i).first->second;
    if (first == i) continue;
    merge_entries(loop.entry(i), loop.entry(first));
    has_changed = true;
  }
  return has_changed;
}

// The loop's users read invariants from before the loop, and constants move inside it.
bool bypass_invariants(const Loop& loop) {
  bool has_changed = false;
  for (size_t i = 0; i < loop.size(); ++i) {
    if (!loop.is_invariant(i)) continue;
    const Loop::Entry& entry = loop.entry(i);
    has_changed |= redirect(entry.result, loop.initial(i));
    if (!is_made_from_nothing(*loop.initial(i))) continue;
    for (Instruction* reader : {entry.in_body, entry.in_condition}) {
      has_changed |= redirect(reader, remake_in(*reader->parent(), *loop.initial(i)));
    }
  }
  return has_changed;
}

// These cost nothing when their user computes them.
bool is_view(Opcode opcode) {
  using enum Opcode;
  return opcode == kBitcast || opcode == kBroadcast || opcode == kConstant || opcode == kIota ||
         opcode == kReshape || opcode == kSlice;
}

// Work that may run although the loop would not have: it cannot fail, and it ends.
bool may_be_hoisted(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  return !is_control_flow(instruction) && !instruction.shape.is_token() &&
         (opcode != kCustomCall || is_routine_call(instruction)) &&
         opcode != kOptimizationBarrier && opcode != kParameter && opcode != kTuple &&
         !has_flag(opcode, hlo::kCollective) && !instruction.has_side_effect();
}

// Far more so than to read.
bool is_costly(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  return opcode == kConvolution || opcode == kDot || opcode == kFft || opcode == kReduceWindow ||
         has_flag(opcode, hlo::kExpensive) || is_routine_call(instruction);
}

int64_t bytes_of(const Shape& shape) {
  int64_t bytes = shape.byte_size();
  for (const Shape& element : shape.elements) bytes += bytes_of(element);
  return bytes;
}

// Moves in front of the loop the work that is the same in each iteration, unless its result takes
// more memory than what it is computed from, and is cheap or beyond the budget.
class Hoister {
 public:
  explicit Hoister(Loop& loop)
      : loop_(loop), order_(loop.body().post_order()), facts_(loop.body().id_bound()) {}

  bool run() {
    for (const Instruction* each : order_) study(*each);
    const std::vector<Instruction*> chosen = choose();
    if (chosen.empty()) return false;
    copy_out();
    std::vector<Instruction*> values;
    values.reserve(chosen.size());
    for (const Instruction* each : chosen) values.push_back(facts_[each->id()].outside);
    const std::vector<Instruction*> readers = loop_.add_invariants(values);
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i]->replace_uses_with(readers[i]);
    return true;
  }

 private:
  struct Facts {
    bool is_invariant = false;
    bool is_worth_hoisting = false;
    bool is_needed_inside = false;
    bool is_needed_outside = false;
    int64_t source_bytes = 0;  // the memory that it takes to have the value at hand
    Instruction* outside = nullptr;
  };

  void study(const Instruction& instruction) {
    Facts& facts = facts_[instruction.id()];
    const int64_t bytes = bytes_of(instruction.shape);
    if (const std::optional<size_t> index = entry_read_by(instruction)) {
      facts = {.is_invariant = loop_.is_invariant(*index),
               .source_bytes = bytes,
               .outside = loop_.initial(*index)};
      return;
    }
    facts.is_invariant = may_be_hoisted(instruction);
    int64_t input_bytes = instruction.opcode == Opcode::kConstant ? bytes : 0;
    for (const Instruction* operand : instruction.operands()) {
      facts.is_invariant &= facts_[operand->id()].is_invariant;
      input_bytes += facts_[operand->id()].source_bytes;
    }
    facts.source_bytes = std::min(bytes, input_bytes);
    facts.is_worth_hoisting = facts.is_invariant && !is_view(instruction.opcode) &&
                              instruction.shape.is_array() &&
                              bytes <= std::max(input_bytes, kNegligibleBytes);
    if (facts.is_invariant && !facts.is_worth_hoisting && is_costly(instruction) &&
        instruction.shape.is_array() && bytes <= budget_) {
      budget_ -= bytes;
      facts.source_bytes = bytes;
      facts.is_worth_hoisting = true;
    }
  }

  std::vector<Instruction*> choose() {
    std::vector<Instruction*> chosen;
    for (auto each = order_.rbegin(); each != order_.rend(); ++each) {
      Facts& facts = facts_[(*each)->id()];
      facts.is_needed_inside |= !facts.is_invariant;
      if (facts.is_needed_inside && facts.is_worth_hoisting) {
        chosen.push_back(*each);
        facts.is_needed_inside = false;
        facts.is_needed_outside = true;
      }
      for (const Instruction* operand : (*each)->operands()) {
        facts_[operand->id()].is_needed_inside |= facts.is_needed_inside;
        facts_[operand->id()].is_needed_outside |=
            facts.is_needed_outside && facts.outside == nullptr;
      }
    }
    return chosen;
  }

  void copy_out() {
    for (const Instruction* each : order_) {
      Facts& facts = facts_[each->id()];
      if (!facts.is_needed_outside || facts.outside != nullptr) continue;
      std::vector<Instruction*> operands = each->operands();
      for (Instruction*& operand : operands) operand = facts_[operand->id()].outside;
      facts.outside = loop_.instruction().parent()->add_clone(*each, std::move(operands));
    }
  }

  Loop& loop_;
  std::vector<Instruction*> order_;
  std::vector<Facts> facts_;
  int64_t budget_ = kBudgetBytes;
};

// Replaces a loop that runs at most once.
bool unroll_trivial(Instruction& loop) {
  const std::optional<hlo::Counter> counter = hlo::find_counter(loop);
  const bool never_runs =
      splat_value(loop.called[1]->root()) == 0.0 || (counter && counter->trip_count == 0);
  if ((!never_runs && (!counter || counter->trip_count > 1)) || loop.has_side_effect())
    return false;
  loop.replace_uses_with(never_runs
                             ? loop.operand(0)
                             : clone_into(*loop.parent(), *loop.called[0], {loop.operand(0)}));
  return true;
}

bool simplify_loop(Instruction& instruction) {
  if (unroll_trivial(instruction)) return true;
  Loop loop(instruction);
  bool has_changed = loop.was_reshaped();
  has_changed |= merge_duplicates(loop);
  has_changed |= loop.remove_dead_state();
  has_changed |= bypass_invariants(loop);
  has_changed |= Hoister(loop).run();
  has_changed |= loop.remove_dead_state();
  return has_changed;
}

}  // namespace

bool simplify_loops(Module& module) {
  bool has_changed = false;
  for (const Computation* computation : module.control_flow_computations()) {
    // Later loops go first, so that earlier ones can see which of their results are still used.
    const std::vector<Instruction*> order = computation->post_order();
    for (auto each = order.rbegin(); each != order.rend(); ++each) {
      if ((*each)->opcode == Opcode::kWhile) has_changed |= simplify_loop(**each);
    }
  }
  module.remove_dead();
  return has_changed;
}

}  // namespace jaxe::passes
