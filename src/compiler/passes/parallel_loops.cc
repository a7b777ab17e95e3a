// Decides between two uses of the cores: each takes trips of its own, or all share each op.
#include <algorithm>

#include "compiler/hlo/trip_count.h"
#include "compiler/passes/passes.h"

namespace jaxe::passes {
namespace {

using hlo::Computation;
using hlo::Instruction;
using hlo::Opcode;

// An op keeps one more core busy for each so many elements.
constexpr double kElementsPerCore = 16 << 10;
// Cores that share ops wait for each other after every one.
constexpr double kEfficiencyOfSharing = 0.7;

void collect_callees(const Instruction& instruction, std::vector<Computation*>& all) {
  if (!is_control_flow(instruction)) return;
  for (Computation* callee : instruction.called) {
    all.push_back(callee);
    for (const Instruction* each : callee->post_order()) collect_callees(*each, all);
  }
}

bool needs_the_host(const Instruction& instruction) {
  return instruction.has_side_effect() || has_flag(instruction.opcode, hlo::kCollective) ||
         (instruction.opcode == Opcode::kCustomCall &&
          instruction.attributes.custom_call.target != kUninitializedTarget);
}

int64_t elements_computed(const Instruction& instruction) {
  const bool passes_on = !instruction.shape.is_array() ||
                         instruction.opcode == Opcode::kGetTupleElement ||
                         instruction.opcode == Opcode::kDynamicUpdateSlice;
  return passes_on ? 0 : instruction.shape.element_count();
}

// The count that a parallel loop leaves behind is no trip's in particular.
bool has_private_counter(const Instruction& loop) {
  const std::optional<int64_t> index = hlo::find_trip_number(loop);
  return index && loop.parent()->root() != &loop && loop.shape.elements == loop.shape.leaves() &&
         std::ranges::all_of(loop.users(), [&](const Instruction* user) {
           return user->opcode == Opcode::kGetTupleElement && user->attributes.index != index;
         });
}

bool should_be_parallel(const Instruction& loop, const std::vector<Computation*>& inside,
                        const Target& target) {
  if (target.compute_units == 1 || !has_private_counter(loop)) return false;
  int64_t largest = 0;
  for (const Computation* computation : inside) {
    for (const Instruction* each : computation->post_order()) {
      if (needs_the_host(*each)) return false;
      largest = std::max(largest, elements_computed(*each));
    }
  }
  const std::optional<hlo::Counter> counter = hlo::find_counter(loop);
  if (!counter) return true;
  if (counter->trip_count < 2) return false;
  const auto rounds = static_cast<double>(ceil_div(counter->trip_count, target.compute_units));
  return static_cast<double>(counter->trip_count) / rounds >=
         kEfficiencyOfSharing * std::min<double>(static_cast<double>(largest) / kElementsPerCore,
                                                 target.compute_units);
}

}  // namespace

void distrust_partitioned_loops(hlo::Module& module) {
  for (const Computation* computation : module.post_order()) {
    for (Instruction* each : computation->post_order()) {
      if (each->metadata.frontend_attribute(kManualAttribute) == "true") continue;
      std::erase_if(each->metadata.frontend_attributes,
                    [](const auto& attribute) { return attribute.first == kParallelAttribute; });
    }
  }
}

void choose_parallel_loops(hlo::Module& module, const Target& target) {
  const std::vector<Computation*> computations = module.control_flow_computations();
  for (Computation* computation : computations) computation->runs_on_one_core = false;
  for (auto outer = computations.rbegin(); outer != computations.rend(); ++outer) {
    if ((*outer)->runs_on_one_core) continue;
    for (const Instruction* loop : (*outer)->post_order()) {
      if (loop->opcode != Opcode::kWhile ||
          loop->metadata.frontend_attribute(kParallelAttribute) != "true") {
        continue;
      }
      std::vector<Computation*> inside;
      collect_callees(*loop, inside);
      if (!should_be_parallel(*loop, inside, target)) continue;
      for (Computation* computation : inside) computation->runs_on_one_core = true;
    }
  }
}

}  // namespace jaxe::passes
