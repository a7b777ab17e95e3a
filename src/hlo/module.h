// The HLO graph: a module owns computations, and a computation owns instructions.
//
// Operand and user edges are kept in step by the methods here. Instructions have no stored order:
// post_order() derives one that depends only on the graph.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/shape.h"
#include "hlo/attributes.h"
#include "hlo/opcode.h"

namespace jaxe::hlo {

class Computation;
class Module;

// Where an instruction came from in the user's program.
struct Metadata {
  std::string op_name;
};

class Instruction {
 public:
  Opcode opcode = Opcode::kUnknown;
  Shape shape;
  Attributes attributes;
  // In the order of XLA's proto: body then condition, select then scatter, branches by index.
  std::vector<Computation*> called;
  std::string name;
  Metadata metadata;

  const std::vector<Instruction*>& operands() const { return operands_; }
  Instruction* operand(size_t i) const { return operands_.at(i); }
  // Each user once, in a repeatable order.
  const std::vector<Instruction*>& users() const { return users_; }
  Computation* parent() const { return parent_; }

  void set_operand(size_t i, Instruction* operand);
  // Points every user except `replacement` itself, and the root if this is it, at `replacement`.
  void replace_uses_with(Instruction* replacement);
  bool has_side_effect() const;

 private:
  friend class Computation;

  std::vector<Instruction*> operands_;
  std::vector<Instruction*> users_;
  Computation* parent_ = nullptr;
};

class Computation {
 public:
  std::string name;

  Instruction* add(Opcode opcode, Shape shape, std::vector<Instruction*> operands = {},
                   Attributes attributes = {}, std::vector<Computation*> called = {});
  // Appends the next parameter.
  Instruction* add_parameter(Shape shape);
  // A twin of `original`, which may live in another computation, on other operands.
  Instruction* add_clone(const Instruction& original, std::vector<Instruction*> operands);

  Instruction* root() const { return root_; }
  void set_root(Instruction* root) { root_ = root; }
  const std::vector<Instruction*>& parameters() const { return parameters_; }
  Module* parent() const { return parent_; }

  // The parameters and all that the root or a side effect needs, operands before users.
  std::vector<Instruction*> post_order() const;
  // Destroys what post_order() leaves out.
  void remove_dead();

 private:
  friend class Module;

  std::vector<std::unique_ptr<Instruction>> instructions_;
  std::vector<Instruction*> parameters_;
  Instruction* root_ = nullptr;
  Module* parent_ = nullptr;
};

class Module {
 public:
  std::string name;

  Computation* add_computation(const std::string& name);
  Computation* entry() const { return entry_; }
  void set_entry(Computation* entry) { entry_ = entry; }

  // All that the entry reaches, callees before callers.
  std::vector<Computation*> post_order() const;
  // The entry and the bodies, conditions and branches under it: the computations whose
  // instructions become thunks. Callees come before callers.
  std::vector<Computation*> control_flow_computations() const;
  // Destroys dead instructions, and computations that the entry does not reach.
  void remove_dead();

 private:
  std::vector<std::unique_ptr<Computation>> computations_;
  Computation* entry_ = nullptr;
};

// For error messages: the op, its shape, the user's name for it, and the user's file and line.
std::string describe(const Instruction& instruction);

}  // namespace jaxe::hlo
