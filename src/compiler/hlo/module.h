// The HLO graph: a module owns computations, and a computation owns instructions.
//
// Operand and user edges are kept in step by the methods here. Instructions have no stored order:
// post_order() derives one that depends only on the graph.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/shape.h"
#include "compiler/hlo/attributes.h"
#include "compiler/hlo/opcode.h"

namespace jaxe::hlo {

class Computation;
class Module;

// Where an instruction came from in the user's program.
struct Metadata {
  std::string op_name;
  int64_t stack_frame = 0;  // counts from 1 into Module::stack_frames
  std::string source_file;  // for a module without stack frames
  int64_t source_line = 0;
  std::string unread;  // encoded fields that jaxe carries through
  // What the user's program attached to the op. It never changes what the op computes.
  std::vector<std::pair<std::string, std::string>> frontend_attributes;

  // Empty if there is none.
  std::string_view frontend_attribute(std::string_view name) const;
};

struct SourceLine {
  std::string file;
  int64_t line = 0;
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
  // Encoded fields, such as the sharding, that hold only for the module as it was imported.
  std::string annotations;
  // Run before this one, although it does not read them.
  std::vector<Instruction*> control_predecessors;

  // Unique in the computation, below its id_bound(), and rising in the order of creation.
  int id() const { return id_; }
  const std::vector<Instruction*>& operands() const { return operands_; }
  Instruction* operand(size_t i) const { return operands_.at(i); }
  // Each user once, in a repeatable order.
  const std::vector<Instruction*>& users() const { return users_; }
  Computation* parent() const { return parent_; }

  void set_operand(size_t i, Instruction* operand);
  void set_operands(std::vector<Instruction*> operands);
  // Points every user except `replacement` itself, and the root if this is it, at `replacement`.
  void replace_uses_with(Instruction* replacement);
  bool has_side_effect() const;
  // Makes this an empty tuple without operands, so that no side effect keeps it alive.
  void discard();

 private:
  friend class Computation;

  size_t position_of(const Instruction* user) const;
  void add_use(Instruction* user);
  void remove_use(const Instruction* user);

  int id_ = 0;
  std::vector<Instruction*> operands_;
  std::vector<Instruction*> users_;
  std::vector<int> use_counts_;  // for each user
  // Only where users are too many to search.
  std::unique_ptr<std::unordered_map<const Instruction*, size_t>> user_positions_;
  Computation* parent_ = nullptr;
};

class Computation {
 public:
  std::string name;
  // The order of execution, once one is chosen. Changes to the graph do not extend it.
  std::vector<Instruction*> schedule;
  std::string unread;  // encoded fields that jaxe carries through
  // It is part of a parallel loop, so its kernels are made for one core or one work-group.
  bool runs_on_one_core = false;

  Instruction* add(Opcode opcode, Shape shape, std::vector<Instruction*> operands = {},
                   Attributes attributes = {}, std::vector<Computation*> called = {});
  // Appends the next parameter.
  Instruction* add_parameter(Shape shape);
  // A clone of `original`, which may live in another computation, on other operands.
  Instruction* add_clone(const Instruction& original, std::vector<Instruction*> operands);

  Instruction* root() const { return root_; }
  void set_root(Instruction* root) { root_ = root; }
  const std::vector<Instruction*>& parameters() const { return parameters_; }
  Module* parent() const { return parent_; }
  int id_bound() const { return id_bound_; }
  // In the order of creation, dead ones included, from the id `first` on.
  std::vector<Instruction*> instructions(int first = 0) const;

  // The parameters and all that the root or a side effect needs, operands before users.
  // The order starts with `first`, and what those need.
  std::vector<Instruction*> post_order(const std::vector<Instruction*>& first = {}) const;
  bool has_side_effect() const;
  // Destroys what post_order() leaves out.
  void remove_dead();

 private:
  friend class Module;

  std::vector<std::unique_ptr<Instruction>> instructions_;
  std::vector<Instruction*> parameters_;
  Instruction* root_ = nullptr;
  Module* parent_ = nullptr;
  int id_bound_ = 0;
};

// A parameter that the caller gives up, for whichever result fits it.
struct Donor {
  int64_t parameter = 0;
  TuplePath path;
};

class Module {
 public:
  std::string name;
  std::vector<OutputAlias> aliases;
  std::vector<Donor> donors;
  std::vector<SourceLine> stack_frames;  // the innermost line of each; a view of part of `unread`
  std::string unread;                    // encoded fields that jaxe carries through

  // Computations point back at their module, so it stays where it is.
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Computation* add_computation(const std::string& name);
  // A copy of `original` that shares the computations that it calls.
  Computation* add_clone(const Computation& original);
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
  int computations_added_ = 0;
};

// Whether the computations that the instruction calls are run as sequences of thunks.
inline bool is_control_flow(const Instruction& instruction) {
  return instruction.opcode == Opcode::kWhile || instruction.opcode == Opcode::kConditional;
}

// Adds clones of the instructions of `source` to `target`, with `arguments` in the place of the
// parameters, and returns the clone of the root.
Instruction* clone_into(Computation& target, const Computation& source,
                        const std::vector<Instruction*>& arguments);

// For error messages: the op, its shape, the user's name for it, and the user's file and line.
std::string describe(const Instruction& instruction);
// The last two of those. `name` stands in where the user has given none.
std::string describe_origin(const Module& module, const Metadata& metadata,
                            const std::string& name);
// "file:line", or nothing.
std::string source_line_of(const Module& module, const Metadata& metadata);

}  // namespace jaxe::hlo
