// The arrays that a fused computation handles, and the instructions that read and write them.
//
// Tuples, bitcasts and copies only give arrays other names, and so does a loop to the state that
// it never changes. Only `ends_after` depends on the order of execution.
#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/buffers/backend.h"
#include "compiler/hlo/module.h"

namespace jaxe::compiler {

using ArrayId = int;
constexpr int kNone = -1;

// A token is an array of no bytes.
struct Array {
  const hlo::Instruction* definer = nullptr;
  int64_t bytes = 0;
  ArrayId updates = kNone;  // the input that it is tied to
};

// An output that is computed in the memory of an input. Both are positions in an Operation. A
// conditional can do without its ties, and any other op needs a copy of an input that must survive.
struct Tie {
  int output = 0;
  int input = 0;
};

// An instruction that becomes thunks. It has one input or output for each leaf.
struct Operation {
  std::vector<ArrayId> inputs;
  std::vector<ArrayId> outputs;
  std::vector<Tie> ties;
  // For an exchange, how many of the next instructions of the schedule run while it is under way.
  int ends_after = 0;
};

struct Dataflow {
  std::vector<Array> arrays;
  std::vector<ArrayId> parameters;  // the first arrays, in order
  std::vector<ArrayId> results;
  // For each result, the parameter whose memory the caller would have it take over, or kNone.
  std::vector<ArrayId> donors;
  std::unordered_map<const hlo::Instruction*, Operation> operations;

  bool is_parameter(ArrayId array) const { return array < std::ssize(parameters); }
  bool is_constant(ArrayId array) const {
    return arrays[array].definer->opcode == hlo::Opcode::kConstant;
  }
  // The array at the start of the chain of updates that ends in `array`.
  ArrayId first_version(ArrayId array) const;
};

// Has an entry for each control-flow computation.
using ModuleDataflow = std::unordered_map<const hlo::Computation*, Dataflow>;

ModuleDataflow analyze_dataflow(const hlo::Module& module, Backend& backend);

// Where each branch's parameters start among the inputs of a conditional, and last where they end.
std::vector<int> branch_input_offsets(const hlo::Instruction& conditional);

}  // namespace jaxe::compiler
