#include "compiler/passes/offload.h"

#include <algorithm>

namespace jaxe::passes {
namespace {

using hlo::Instruction;

// Empty for any other instruction than an annotation of one array.
std::string_view target_for(const Instruction& instruction) {
  if (!instruction.shape.is_array() || instruction.operands().size() != 1 ||
      instruction.operand(0)->shape != instruction.shape) {
    return "";
  }
  const std::string& target = instruction.attributes.custom_call.target;
  if (target == "MoveToHost") return kToHostTarget;
  if (target == "MoveToDevice") return kToDeviceTarget;
  if (target != "annotate_device_placement") return "";
  const std::string_view place = instruction.metadata.frontend_attribute("_xla_buffer_placement");
  if (place.empty()) return "";
  return place == "device" ? kToDeviceTarget : kToHostTarget;
}

}  // namespace

void make_offloads_explicit(hlo::Module& module, bool has_host_parameters) {
  std::vector<Instruction*> annotations;
  for (const hlo::Computation* computation : module.post_order()) {
    for (Instruction* each : computation->instructions()) {
      if (!target_for(*each).empty()) annotations.push_back(each);
    }
  }
  const auto offloads = [](const Instruction* each) { return target_for(*each) == kToHostTarget; };
  if (!has_host_parameters && std::ranges::none_of(annotations, offloads)) return;
  for (Instruction* each : annotations) {
    each->attributes.custom_call = {std::string(target_for(*each)), hlo::CustomCall::kTypedFfi};
  }
}

}  // namespace jaxe::passes
