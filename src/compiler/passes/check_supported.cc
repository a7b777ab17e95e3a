#include <algorithm>

#include "base/error.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

bool is_double(const Shape& shape) {
  return component_type(shape.dtype) == DType::kF64 ||
         std::any_of(shape.elements.begin(), shape.elements.end(), is_double);
}

// These only pass memory along, whatever it holds.
bool needs_no_kernel(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode;
  return is_control_flow(instruction) || opcode == kBitcast || opcode == kConstant ||
         opcode == kCustomCall || opcode == kFusion || opcode == kGetTupleElement ||
         opcode == kParameter || opcode == kReshape || opcode == kTuple;
}

void check_custom_call(const Instruction& instruction) {
  const hlo::CustomCall& call = instruction.attributes.custom_call;
  if (call.target == kUninitializedTarget) return;
  if (call.api_version != hlo::CustomCall::kTypedFfi) {
    unimplemented("jaxe does not support ", describe(instruction),
                  ": it is neither built in nor a call through the typed FFI (API version 4)");
  }
}

void check_combiner(const Instruction& caller, const Computation& combiner) {
  for (const Instruction* each : combiner.post_order()) {
    if (each->opcode == Opcode::kCustomCall || each->opcode == Opcode::kUnknown) {
      unimplemented("jaxe does not support ", describe(*each), " inside ", describe(caller));
    }
    for (const Computation* callee : each->called) check_combiner(caller, *callee);
  }
}

}  // namespace

const Instruction* find_double_precision(const Module& module) {
  const auto has_double = [](const Instruction* each) { return is_double(each->shape); };
  const std::vector<Computation*> computations = module.post_order();
  // Callers first, so that a reduction is named rather than its combiner.
  for (auto computation = computations.rbegin(); computation != computations.rend();
       ++computation) {
    for (const Instruction* each : (*computation)->post_order()) {
      if (needs_no_kernel(*each)) continue;
      if (has_double(each) ||
          std::any_of(each->operands().begin(), each->operands().end(), has_double))
        return each;
    }
  }
  return nullptr;
}

void check_supported(const Module& module, const Target& target) {
  for (const Computation* computation : module.control_flow_computations()) {
    for (const Instruction* each : computation->post_order()) {
      if (each->opcode == Opcode::kUnknown)
        unimplemented("jaxe does not support ", describe(*each));
      if (each->opcode == Opcode::kCustomCall) {
        check_custom_call(*each);
      } else if (!is_control_flow(*each)) {
        for (const Computation* callee : each->called) check_combiner(*each, *callee);
      }
    }
  }
  if (const Instruction* wide = target.has_fp64 ? nullptr : find_double_precision(module)) {
    unimplemented(describe(*wide), " needs float64, and the device (", target.name,
                  ") has no fp64. Use float32 or complex64, or turn jax_enable_x64 off");
  }
}

}  // namespace jaxe::passes
