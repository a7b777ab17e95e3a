// Rebuilds the module from its entry downwards. Making every instruction anew, in order, is what
// keeps side effects in the order of the program.
#include <algorithm>
#include <unordered_map>

#include "compiler/hlo/panels.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

// Inside a called function, names start from the call and source lines may be missing.
hlo::Metadata under_call(hlo::Metadata inner, const hlo::Metadata& call) {
  if (!call.op_name.empty() && !inner.op_name.starts_with(call.op_name)) {
    inner.op_name = inner.op_name.empty() ? call.op_name : call.op_name + '/' + inner.op_name;
  }
  if (inner.stack_frame == 0 && inner.source_file.empty()) {
    inner.stack_frame = call.stack_frame;
    inner.source_file = call.source_file;
    inner.source_line = call.source_line;
  }
  return inner;
}

// Only the order of side effects can be observed, so that is all that control edges need to keep.
void chain_side_effects(const Computation& computation) {
  Instruction* previous = nullptr;
  for (Instruction* instruction : computation.instructions()) {
    if (!instruction->has_side_effect()) continue;
    if (previous != nullptr) instruction->control_predecessors = {previous};
    previous = instruction;
  }
}

class Inliner {
 public:
  explicit Inliner(Module& module) : module_(module) {}

  Computation* rebuild(const Computation& source, const hlo::Metadata& call) {
    Computation* target = module_.add_computation(source.name);
    for (const Instruction* parameter : source.parameters()) {
      forget_layouts(target->add_clone(*parameter, {})->shape);
    }
    target->set_root(copy_into(*target, source, target->parameters(), call));
    if (has_control_edges_) chain_side_effects(*target);
    if (!source.schedule.empty()) target->schedule = target->instructions();
    return target;
  }

 private:
  Instruction* copy_into(Computation& target, const Computation& source,
                         const std::vector<Instruction*>& arguments, const hlo::Metadata& call) {
    std::vector<Instruction*> clones(source.id_bound());
    for (const Instruction* original :
         source.schedule.empty() ? source.post_order() : source.schedule) {
      has_control_edges_ |= !original->control_predecessors.empty();
      std::vector<Instruction*> operands = original->operands();
      for (Instruction*& operand : operands) operand = clones[operand->id()];
      Instruction*& clone = clones[original->id()];
      if (original->opcode == Opcode::kParameter) {
        clone = arguments[original->attributes.index];
      } else if (original->opcode == Opcode::kCall) {
        clone =
            copy_into(target, *original->called[0], operands, under_call(original->metadata, call));
      } else {
        clone = target.add_clone(*original, std::move(operands));
        clone->metadata = under_call(std::move(clone->metadata), call);
        if (!clone->attributes.custom_call.constrains_layout) forget_layouts(clone->shape);
        rebuild_callees(*clone, call);
      }
    }
    return clones[source.root()->id()];
  }

  void rebuild_callees(Instruction& caller, const hlo::Metadata& call) {
    // Scans and maps are expanded in place, with any loops that their computations hold.
    const bool needs_its_own = is_control_flow(caller) || caller.opcode == Opcode::kFusion ||
                               caller.opcode == Opcode::kScan || caller.opcode == Opcode::kMap;
    for (Computation*& callee : caller.called) {
      if (needs_its_own) {
        callee = rebuild(*callee, call);
        continue;
      }
      Computation*& shared = combiners_[callee];
      if (shared == nullptr) shared = rebuild(*callee, call);
      callee = shared;
    }
  }

  Module& module_;
  std::unordered_map<const Computation*, Computation*> combiners_;
  bool has_control_edges_ = false;
};

bool is_fusible(const Computation& computation) {
  const std::vector<Instruction*> all = computation.post_order();
  return std::all_of(all.begin(), all.end(), [](const Instruction* each) {
    const auto is_empty = [](const Instruction* value) { return is_empty_array(value->shape); };
    const auto is_whole = [&](const Instruction* value) {
      return value->shape.dims == each->shape.dims;
    };
    const auto& operands = each->operands();
    return (!has_flag(each->opcode, hlo::kHasNoKernel) || panel_op(*each)) && !is_empty(each) &&
           (!hlo::is_elementwise(each->opcode) ||
            std::all_of(operands.begin(), operands.end(), is_whole)) &&
           std::all_of(each->called.begin(), each->called.end(),
                       [](const Computation* callee) { return is_fusible(*callee); });
  });
}

void turn_into_call(Instruction& fusion) {
  fusion.opcode = Opcode::kCall;
  for (Instruction* inner : fusion.called[0]->post_order()) {
    if (inner->opcode == Opcode::kFusion) turn_into_call(*inner);
  }
}

}  // namespace

void dissolve_fusions(Module& module, const std::function<bool(const Instruction&)>& is_unfit) {
  for (const Computation* computation : unfused_computations(module)) {
    for (Instruction* each : computation->post_order()) {
      if (each->opcode == Opcode::kFusion && (!is_fusible(*each->called[0]) || is_unfit(*each)))
        turn_into_call(*each);
    }
  }
}

void inline_calls(Module& module) {
  module.remove_dead();
  const std::string name = module.entry()->name;
  module.set_entry(Inliner(module).rebuild(*module.entry(), {}));
  module.entry()->name = name;
  module.remove_dead();
}

}  // namespace jaxe::passes
