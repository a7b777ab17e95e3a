#include "compiler/buffers/dataflow.h"

#include <functional>
#include <map>

#include "base/error.h"
#include "compiler/hlo/tuples.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// Where the leaves of each part start, and last where they end.
template <typename Part, typename ShapeOf>
std::vector<int> leaf_offsets(const std::vector<Part>& parts, const ShapeOf& shape_of) {
  std::vector<int> offsets = {0};
  for (const Part& part : parts) {
    offsets.push_back(offsets.back() + static_cast<int>(hlo::leaf_count(shape_of(part))));
  }
  return offsets;
}

std::vector<int> leaf_offsets(const std::vector<Instruction*>& instructions) {
  return leaf_offsets(instructions,
                      [](const Instruction* each) -> const Shape& { return each->shape; });
}

// Turns the paths of aliases into positions among leaves.
class LeafIndex {
 public:
  explicit LeafIndex(const std::vector<Instruction*>& inputs)
      : inputs_(inputs), offsets_(leaf_offsets(inputs)) {}

  int of(int64_t input, const hlo::TuplePath& path) const {
    return offsets_[input] + static_cast<int>(hlo::first_leaf(inputs_[input]->shape, path));
  }
  Tie of(const hlo::OutputAlias& alias, const Shape& output) const {
    return {static_cast<int>(hlo::first_leaf(output, alias.output_path)),
            of(alias.input, alias.input_path)};
  }

 private:
  const std::vector<Instruction*>& inputs_;
  std::vector<int> offsets_;
};

class Analysis {
 public:
  Analysis(const hlo::Computation& computation, ModuleDataflow& others, Backend& backend)
      : others_(others), backend_(backend), leaves_(computation.id_bound()) {
    // The parameters come first in this order, and so do their arrays.
    for (const Instruction* instruction : computation.post_order()) {
      leaves_[instruction->id()] = trace(*instruction);
    }
    flow_.parameters = leaves_of(computation.parameters());
    flow_.results = leaves_[computation.root()->id()];
    flow_.donors.assign(flow_.results.size(), kNone);
  }

  Dataflow take() { return std::move(flow_); }

 private:
  std::vector<ArrayId> leaves_of(const std::vector<Instruction*>& instructions) const {
    std::vector<ArrayId> all;
    for (const Instruction* each : instructions) {
      all.insert(all.end(), leaves_[each->id()].begin(), leaves_[each->id()].end());
    }
    return all;
  }

  std::vector<ArrayId> define(const Instruction& definer) {
    std::vector<ArrayId> defined;
    for (const Shape& leaf : definer.shape.leaves()) {
      defined.push_back(static_cast<ArrayId>(flow_.arrays.size()));
      flow_.arrays.push_back({&definer, leaf.byte_size()});
    }
    return defined;
  }

  std::vector<ArrayId> element_of(const Instruction& tuple, int64_t index) {
    std::vector<int>& offsets = element_offsets_[&tuple];
    if (offsets.empty()) offsets = leaf_offsets(tuple.shape.elements, std::identity());
    const std::vector<ArrayId>& all = leaves_[tuple.id()];
    return {all.begin() + offsets[index], all.begin() + offsets[index + 1]};
  }

  std::vector<ArrayId> trace(const Instruction& instruction) {
    using enum Opcode;
    switch (instruction.opcode) {
      case kAfterAll:
      case kConstant:
      case kParameter:
        return define(instruction);
      case kBitcast:
      case kCopy:
      case kTuple:
        return leaves_of(instruction.operands());
      case kGetTupleElement:
        return element_of(*instruction.operand(0), instruction.attributes.index);
      case kConcatenate:
      case kConditional:
      case kCustomCall:
      case kFusion:
      case kPartitionId:
      case kReplicaId:
      case kWhile:
        return trace_operation(instruction);
      default:
        if (has_flag(instruction.opcode, hlo::kCollective)) return trace_operation(instruction);
        internal(describe(instruction), " is in no kernel");
    }
  }

  std::vector<ArrayId> trace_operation(const Instruction& instruction) {
    Operation& operation = flow_.operations[&instruction];
    operation = {leaves_of(instruction.operands()), define(instruction)};
    if (instruction.opcode == Opcode::kWhile) {
      tie_loop(instruction, operation);
    } else if (instruction.opcode == Opcode::kConditional) {
      tie_conditional(instruction, operation);
    } else if (instruction.opcode == Opcode::kFusion) {
      for (const fusion::Alias alias : backend_.in_place_updates(instruction)) {
        operation.ties.push_back({alias.output, alias.operand});
      }
    } else if (instruction.opcode == Opcode::kRaggedAllToAll) {
      operation.ties.push_back({0, 1});
    } else {
      const LeafIndex index(instruction.operands());
      for (const hlo::OutputAlias& alias : instruction.attributes.custom_call.aliases) {
        operation.ties.push_back(index.of(alias, instruction.shape));
      }
    }
    for (const Tie tie : operation.ties) {
      flow_.arrays[operation.outputs[tie.output]].updates = operation.inputs[tie.input];
    }
    return operation.outputs;
  }

  void tie_loop(const Instruction& loop, Operation& operation) {
    Dataflow& body = others_.at(loop.called[0]);
    body.donors = body.parameters;
    for (int i = 0; i < std::ssize(body.results); ++i) {
      if (body.results[i] == body.parameters[i]) {
        operation.outputs[i] = operation.inputs[i];
      } else {
        operation.ties.push_back({i, i});
      }
    }
  }

  // An output is tied to an input that some branch returns, as it is or updated.
  void tie_conditional(const Instruction& conditional, Operation& operation) {
    const std::vector<int> offsets = branch_input_offsets(conditional);
    std::unordered_map<ArrayId, int> output_of;
    for (int output = 0; output < std::ssize(operation.outputs); ++output) {
      for (size_t i = 0; i < conditional.called.size(); ++i) {
        const Dataflow& branch = others_.at(conditional.called[i]);
        const ArrayId source = branch.first_version(branch.results[output]);
        if (branch.is_parameter(source) &&
            output_of.emplace(operation.inputs[offsets[i] + source], output).second) {
          operation.ties.push_back({output, offsets[i] + source});
          break;
        }
      }
    }
    for (size_t i = 0; i < conditional.called.size(); ++i) {
      Dataflow& branch = others_.at(conditional.called[i]);
      for (const ArrayId parameter : branch.parameters) {
        const auto tied = output_of.find(operation.inputs[offsets[i] + parameter]);
        if (tied != output_of.end()) branch.donors[tied->second] = parameter;
      }
    }
  }

  ModuleDataflow& others_;
  Backend& backend_;
  Dataflow flow_;
  std::vector<std::vector<ArrayId>> leaves_;
  std::unordered_map<const Instruction*, std::vector<int>> element_offsets_;
};

// A free donor goes to a result that is an update of it, or else to one that is computed from it,
// or else to the first of its size.
void match_donors(const hlo::Module& module, Dataflow& entry) {
  const LeafIndex index(module.entry()->parameters());
  std::vector<bool> is_free(entry.parameters.size(), false);
  for (const hlo::Donor& donor : module.donors)
    is_free[index.of(donor.parameter, donor.path)] = true;
  const auto give = [&](ArrayId parameter, size_t result) {
    entry.donors[result] = parameter;
    is_free[parameter] = false;
  };
  for (const hlo::OutputAlias& alias : module.aliases) {
    const Tie tie = index.of(alias, module.entry()->root()->shape);
    give(tie.input, tie.output);
  }
  const auto bytes = [&](ArrayId array) { return entry.arrays[array].bytes; };
  const auto offer = [&](ArrayId array, size_t result) {
    if (entry.donors[result] == kNone && entry.is_parameter(array) && is_free[array] &&
        bytes(array) == bytes(entry.results[result])) {
      give(array, result);
    }
  };
  for (size_t i = 0; i < entry.results.size(); ++i) offer(entry.first_version(entry.results[i]), i);
  for (size_t i = 0; i < entry.results.size() && !module.donors.empty(); ++i) {
    const auto maker = entry.operations.find(entry.arrays[entry.results[i]].definer);
    if (maker == entry.operations.end()) continue;
    for (const ArrayId input : maker->second.inputs) offer(input, i);
  }
  std::multimap<int64_t, ArrayId> by_size;
  for (const ArrayId parameter : entry.parameters) {
    if (is_free[parameter]) by_size.emplace(bytes(parameter), parameter);
  }
  for (size_t i = 0; i < entry.results.size(); ++i) {
    const auto fitting = by_size.lower_bound(bytes(entry.results[i]));
    if (fitting == by_size.end()) continue;
    offer(fitting->second, i);
    if (!is_free[fitting->second]) by_size.erase(fitting);
  }
}

}  // namespace

ArrayId Dataflow::first_version(ArrayId array) const {
  while (arrays[array].updates != kNone) array = arrays[array].updates;
  return array;
}

ModuleDataflow analyze_dataflow(const hlo::Module& module, Backend& backend) {
  ModuleDataflow flows;
  for (const hlo::Computation* computation : module.control_flow_computations()) {
    flows.emplace(computation, Analysis(*computation, flows, backend).take());
  }
  match_donors(module, flows.at(module.entry()));
  return flows;
}

std::vector<int> branch_input_offsets(const Instruction& conditional) {
  std::vector<int> offsets = leaf_offsets(conditional.operands());
  offsets.erase(offsets.begin());
  return offsets;
}

}  // namespace jaxe::compiler
