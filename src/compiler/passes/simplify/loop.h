// A while loop opened for editing its state.
//
// Opening puts the loop in a form where its state is a flat tuple, which the body, the condition
// and the loop's users read through one get-tuple-element for each entry.
#pragma once

#include <vector>

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

class Loop {
 public:
  // The instructions that read one entry of the state.
  struct Entry {
    Instruction* in_body;
    Instruction* in_condition;
    Instruction* result;
  };

  explicit Loop(Instruction& instruction);

  // Whether opening has added tuples that simplification would remove.
  bool was_reshaped() const { return was_reshaped_; }
  Instruction& instruction() const { return instruction_; }
  Computation& body() const { return *instruction_.called[0]; }
  Computation& condition() const { return *instruction_.called[1]; }

  size_t size() const { return entries_.size(); }
  const Entry& entry(size_t i) const { return entries_[i]; }
  Instruction* initial(size_t i) const { return instruction_.operand(0)->operand(i); }
  Instruction* next(size_t i) const { return body().root()->operand(i); }
  bool is_invariant(size_t i) const { return next(i) == entries_[i].in_body; }

  // Adds entries that keep the given values, and returns what reads them in the body.
  std::vector<Instruction*> add_invariants(const std::vector<Instruction*>& values);
  // Removes the entries that reach no result, no side effect and not the condition. Returns whether
  // there were any.
  bool remove_dead_state();

 private:
  std::vector<Instruction*> expose(Instruction& holder);
  // Makes the loop carry these values, which `entries_` must already match.
  void restate(const Values& initial, const Values& next);

  Instruction& instruction_;
  std::vector<Entry> entries_;
  bool was_reshaped_ = false;
};

// For an instruction in the body or the condition of an opened loop.
std::optional<size_t> entry_read_by(const Instruction& instruction);

// Every loop outside combiners, inner ones first.
std::vector<Instruction*> loops_of(const Module& module);

}  // namespace jaxe::passes
