// The custom calls that are built in, and the layouts of those that are not.
#include <algorithm>

#include "base/error.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/layouts.h"
#include "compiler/passes/passes.h"

namespace jaxe::passes {
namespace {

Values operand_leaves(const Instruction& instruction) {
  Values all;
  for (const Value operand : operands_of(instruction)) {
    for (const Value leaf : leaves(operand)) all.push_back(leaf);
  }
  return all;
}

// For the calls that say where a value should live, how it should be split, or when to compute it.
Value pass_through(Instruction& instruction, const Target& /*target*/) {
  if (instruction.shape == Shape::tuple({})) return hlo::tuple(&instruction, {});
  const Values values = operand_leaves(instruction);
  if (hlo::tuple(&instruction, values)->shape.elements != instruction.shape.leaves()) {
    unimplemented("jaxe does not support ", describe(instruction), " among several devices");
  }
  return assemble(&instruction, instruction.shape, values);
}

// Zeros, so that results repeat. A later pass leaves out those that nothing can read.
Value allocate(Instruction& instruction, const Target& /*target*/) {
  if (!instruction.shape.is_array())
    invalid("malformed HLO: ", describe(instruction), " is no array");
  return filled_like(&instruction, 0);
}

Value top_k(Instruction& instruction, const Target& /*target*/) {
  const std::vector<Shape>& results = instruction.shape.elements;
  if (results.empty() || results[0].rank() == 0) {
    invalid("malformed HLO: ", describe(instruction), " must return values and indices");
  }
  return build(&instruction, Opcode::kTopK, operands_of(instruction),
               {.is_stable = true, .k = results[0].dims.back(), .largest = true});
}

struct BuiltIn {
  std::string_view target;
  Expander expand;
};

constexpr std::array kBuiltIns = {
    BuiltIn{"annotate_device_placement", pass_through},
    BuiltIn{"control_dep", pass_through},
    BuiltIn{"LayoutConstraint", pass_through},
    BuiltIn{"MoveToDevice", pass_through},
    BuiltIn{"MoveToHost", pass_through},
    BuiltIn{"Sharding", pass_through},
    BuiltIn{"SPMDFullToShardShape", pass_through},
    BuiltIn{"SPMDShardToFullShape", pass_through},
    BuiltIn{kUninitializedTarget, allocate},
    BuiltIn{"Eigh", expand_eigh},
    BuiltIn{"ProductOfElementaryHouseholderReflectors", expand_householder_product},
    BuiltIn{"Qr", expand_qr},
    BuiltIn{"TopK", top_k},
};

// Moves the elements to where the handler expects them, and then lets the call claim row-major
// layouts. It stays the same instruction, and so keeps its place among the side effects.
void honour_layouts(Instruction& call) {
  std::vector<Shape>& operand_layouts = call.attributes.custom_call.operand_layouts;
  for (size_t i = 0; i < operand_layouts.size(); ++i) {
    const std::vector<Shape> layouts = operand_layouts[i].leaves();
    if (!forget_layouts(operand_layouts[i])) continue;
    Values parts = leaves(operand_of(call, i));
    for (size_t k = 0; k < parts.size(); ++k) parts[k] = into_layout(parts[k], layouts[k]);
    call.set_operand(i, assemble(&call, operand_layouts[i], parts).get());
  }
  const std::vector<Shape> layouts = call.shape.leaves();
  if (!forget_layouts(call.shape)) return;
  wrap_result(call, [&] {
    Values parts = hlo::leaves(&call);
    for (size_t k = 0; k < parts.size(); ++k) parts[k] = out_of_layout(parts[k], layouts[k]);
    return assemble(&call, call.shape, parts);
  });
}

}  // namespace

Value expand_custom_call(Instruction& instruction, const Target& target) {
  const std::string& name = instruction.attributes.custom_call.target;
  const auto* built_in = std::find_if(kBuiltIns.begin(), kBuiltIns.end(),
                                      [&](const BuiltIn& each) { return each.target == name; });
  if (name.starts_with("xla.sdy.")) return pass_through(instruction, target);
  if (built_in == kBuiltIns.end()) {
    if (const Value generated = expand_lapack_call(instruction, target)) return generated;
    if (instruction.attributes.custom_call.constrains_layout) honour_layouts(instruction);
    return {};
  }
  forget_layouts(instruction.shape);
  const Value result = built_in->expand(instruction, target);
  if (result->shape != instruction.shape) {
    invalid("malformed HLO: ", describe(instruction), " must have the shape ",
            result->shape.to_string());
  }
  return result;
}

}  // namespace jaxe::passes
