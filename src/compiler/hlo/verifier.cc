#include "compiler/hlo/verifier.h"

#include <set>

#include "base/error.h"
#include "compiler/hlo/inference.h"
#include "compiler/hlo/tuples.h"

namespace jaxe::hlo {
namespace {

const Shape* leaf_at(const Shape& shape, const TuplePath& path) {
  const Shape* found = shape_at(shape, path);
  return found == nullptr || found->is_tuple() ? nullptr : found;
}

const Shape* input_leaf(const std::vector<Instruction*>& inputs, int64_t input,
                        const TuplePath& path) {
  return input < 0 || input >= std::ssize(inputs) ? nullptr : leaf_at(inputs[input]->shape, path);
}

bool are_valid(const std::vector<OutputAlias>& aliases, const std::vector<Instruction*>& inputs,
               const Shape& output) {
  std::set<TuplePath> outputs_taken;
  std::set<TuplePath> inputs_taken;
  for (const OutputAlias& alias : aliases) {
    const Shape* from = input_leaf(inputs, alias.input, alias.input_path);
    const Shape* to = leaf_at(output, alias.output_path);
    if (from == nullptr || to == nullptr || from->byte_size() != to->byte_size() ||
        !outputs_taken.insert(alias.output_path).second ||
        !inputs_taken.insert(joined({alias.input}, alias.input_path)).second) {
      return false;
    }
  }
  return true;
}

void verify_custom_call(const Instruction& instruction) {
  const CustomCall& call = instruction.attributes.custom_call;
  if (!are_valid(call.aliases, instruction.operands(), instruction.shape)) {
    invalid("malformed HLO: the aliases of ", describe(instruction), " do not match its operands");
  }
  if (!call.constrains_layout) return;
  bool matches = call.operand_layouts.size() == instruction.operands().size();
  for (size_t i = 0; matches && i < call.operand_layouts.size(); ++i) {
    matches = call.operand_layouts[i] == instruction.operand(i)->shape;
  }
  if (!matches) {
    invalid("malformed HLO: the layouts of ", describe(instruction), " do not match its operands");
  }
}

void verify_schedule(const Computation& computation, const std::vector<Instruction*>& live) {
  if (computation.schedule.empty()) return;
  std::vector<bool> has_run(computation.id_bound(), false);
  for (const Instruction* instruction : computation.schedule) {
    for (const auto* needed : {&instruction->operands(), &instruction->control_predecessors}) {
      for (const Instruction* earlier : *needed) {
        if (has_run[earlier->id()]) continue;
        invalid("malformed HLO: ", describe(*instruction), " is scheduled before ",
                describe(*earlier));
      }
    }
    if (has_run[instruction->id()]) {
      invalid("malformed HLO: ", describe(*instruction), " is scheduled twice");
    }
    has_run[instruction->id()] = true;
  }
  for (const Instruction* instruction : live) {
    if (has_run[instruction->id()]) continue;
    invalid("malformed HLO: ", describe(*instruction), " is not scheduled");
  }
}

void verify(const Computation& computation) {
  const std::vector<Instruction*> live = computation.post_order();
  for (const Instruction* instruction : live) {
    const Shape expected = infer_shape(*instruction);
    if (expected != instruction->shape) {
      invalid("malformed HLO: ", describe(*instruction), " must have the shape ",
              expected.to_string());
    }
    if (instruction->opcode == Opcode::kCustomCall) verify_custom_call(*instruction);
  }
  verify_schedule(computation, live);
}

}  // namespace

void verify(const Module& module) {
  for (const Computation* computation : module.post_order()) verify(*computation);
  const Computation& entry = *module.entry();
  if (!are_valid(module.aliases, entry.parameters(), entry.root()->shape)) {
    invalid("malformed HLO: the aliases of ", module.name,
            " do not match its parameters and results");
  }
  for (const Donor& donor : module.donors) {
    if (input_leaf(entry.parameters(), donor.parameter, donor.path) == nullptr) {
      invalid("malformed HLO: ", module.name, " donates a parameter that it does not have");
    }
  }
}

}  // namespace jaxe::hlo
