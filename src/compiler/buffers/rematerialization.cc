#include "compiler/buffers/rematerialization.h"

#include <algorithm>

#include "compiler/fusion/aliasing.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using hlo::Opcode;

bool is_fill(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kFusion || !instruction.operands().empty()) return false;
  const Instruction& root = *instruction.called[0]->root();
  return root.opcode == Opcode::kBroadcast && root.operand(0)->opcode == Opcode::kConstant;
}

// A tuple is a loop's state or a result.
std::vector<size_t> operands_needing_their_own_memory(const Instruction& user) {
  std::vector<size_t> positions;
  if (std::none_of(user.operands().begin(), user.operands().end(),
                   [](const Instruction* each) { return is_fill(*each); })) {
    return positions;
  }
  if (user.opcode == Opcode::kFusion) {
    for (const fusion::Alias alias : fusion::in_place_updates(user))
      positions.push_back(alias.operand);
  }
  for (size_t i = 0; user.opcode == Opcode::kTuple && i < user.operands().size(); ++i)
    positions.push_back(i);
  return positions;
}

}  // namespace

void rematerialize_fills(hlo::Module& module) {
  for (hlo::Computation* computation : module.control_flow_computations()) {
    for (Instruction* user : computation->post_order()) {
      for (const size_t position : operands_needing_their_own_memory(*user)) {
        if (!is_fill(*user->operand(position))) continue;
        Instruction* own = computation->add_clone(*user->operand(position), {});
        own->called = {module.add_clone(*own->called[0])};
        user->set_operand(position, own);
      }
    }
  }
  module.remove_dead();
}

}  // namespace jaxe::compiler
