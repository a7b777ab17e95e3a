#include "base/error.h"
#include "compiler/hlo/fp64.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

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
  if (const Instruction* wide = computes_fp64(target) ? nullptr : find_fp64(module)) {
    unimplemented(describe(*wide), " needs float64, and the device (", target.name,
                  ") has no fp64. A current Intel driver emulates it, through Level Zero. Use "
                  "float32 or complex64, or "
                  "turn jax_enable_x64 off");
  }
}

}  // namespace jaxe::passes
