#include "compiler/codegen/tuning.h"

#include <set>

#include "base/hash.h"
#include "base/text.h"
#include "compiler/codegen/emitter.h"
#include "compiler/codegen/work.h"
#include "compiler/fusion/attention.h"
#include "compiler/hlo/literal.h"
#include "compiler/kernel/printer.h"

namespace jaxe::codegen {
namespace {

using program::Slot;

// Of flops and bytes. A shorter kernel is over before a difference can be timed.
constexpr int64_t kLeastWork = 1 << 20;

bool is_worth_tuning(const hlo::Instruction& fusion, const FusionKernel& kernel) {
  if (kernel.variant_count == 1) return false;
  const Work work = work_of(fusion);
  return work.flops + work.bytes >= kLeastWork || hlo::is_attention_fusion(fusion);
}

std::string name_of(const FusionKernel& kernel) {
  std::string names;
  for (const kernel::Function& function : kernel.launches) {
    names += concat(print_function(function).name, function.attributes.group_size,
                    function.attributes.features.bits);
  }
  return digest_of(names).hex();
}

class FixedChoice final : public Tuner {
 public:
  explicit FixedChoice(Winner winner) : winner_(std::move(winner)) {}
  std::optional<Winner> winner_of(const std::string&) override { return winner_; }
  bool holds_contests() const override { return false; }
  void hold(const std::vector<Contest>&) override {}

 private:
  Winner winner_;
};

Entrant entrant_of(const hlo::Instruction& fusion, const Target& target, CodegenOptions options,
                   int variant) {
  Entrant entrant{name_of(generate_kernel(fusion, target, options, variant))};
  FixedChoice choice({variant, entrant.name});
  options.tuner = &choice;
  options.shares_kernels_between_sizes = false;
  Emitter emitter(target, options);

  program::Program& program = entrant.program;
  program.name = "tuning";
  const auto add_slot = [&](Slot slot) {
    program.slots.push_back(slot);
    return program::Slice{static_cast<int32_t>(program.slots.size() - 1), 0, slot.size};
  };
  FusionMemory memory;
  for (const hlo::Instruction* operand : fusion.operands()) {
    memory.operands.push_back(add_slot({Slot::Kind::kParameter, operand->shape.byte_size(),
                                        static_cast<int32_t>(memory.operands.size())}));
    program.parameters.push_back({operand->shape, memory.operands.back().slot});
  }
  for (const Shape& shape : fusion.shape.leaves()) {
    memory.outputs.push_back(add_slot({Slot::Kind::kOutput, shape.byte_size()}));
    program.results.push_back({shape, memory.outputs.back().slot});
  }
  memory.scratch = add_slot({Slot::Kind::kTemporary, emitter.scratch_bytes(fusion)});
  const int32_t pool = add_slot({Slot::Kind::kConstant}).slot;
  memory.constant = [&](const std::string& bytes) {
    const int64_t offset = round_up(std::ssize(program.constants), program::kAlignment);
    program.constants.resize(offset);
    program.slots[pool].size = std::ssize(program.constants += bytes);
    return program::Slice{pool, offset, std::ssize(bytes)};
  };
  emitter.append_launches(fusion, memory, program.thunks);
  emitter.finish(program);
  return entrant;
}

// Hints must be true, so attention is told that it can skip nothing.
std::map<size_t, std::string> hints_of(const hlo::Instruction& fusion) {
  if (!hlo::is_attention_fusion(fusion)) return {};
  const fusion::Attention attention = fusion::analyze_attention(*fusion.called[0]).value();
  if (!attention.ranges) return {};
  std::string ranges;
  for (const int64_t bound : {int64_t{0}, attention.streamed}) {
    for (int64_t i = 0; i < attention.batches * attention.owned; ++i)
      hlo::append_bits(ranges, DType::kS32, bound);
  }
  return {{*attention.ranges, ranges}};
}

std::string label_of(const hlo::Instruction& fusion) {
  const std::string& name = fusion.metadata.op_name;
  const std::string op =
      hlo::is_attention_fusion(fusion) ? "attention" : name.substr(name.rfind('/') + 1);
  return concat(op, ' ', fusion.shape.leaves().back().to_string());
}

}  // namespace

void hold_contests(const hlo::Module& module, const Target& target, const CodegenOptions& options) {
  std::vector<Contest> contests;
  std::set<std::string> names;
  for (const hlo::Computation* computation : module.control_flow_computations()) {
    if (computation->runs_on_one_core) continue;
    for (const hlo::Instruction* fusion : computation->post_order()) {
      if (fusion->opcode != hlo::Opcode::kFusion) continue;
      const FusionKernel kernel = generate_kernel(*fusion, target, options);
      if (!is_worth_tuning(*fusion, kernel)) continue;
      const std::string name = name_of(kernel);
      if (options.tuner->winner_of(name) || !names.insert(name).second) continue;
      const auto entrant = [&, fusion](int variant) {
        return entrant_of(*fusion, target, options, variant);
      };
      contests.push_back(
          {name, label_of(*fusion), kernel.variant_count, entrant, hints_of(*fusion)});
    }
  }
  options.tuner->hold(contests);
}

FusionKernel generate_tuned_kernel(const hlo::Instruction& fusion, const Target& target,
                                   const CodegenOptions& options) {
  FusionKernel usual = generate_kernel(fusion, target, options);
  if (options.tuner == nullptr || !is_worth_tuning(fusion, usual)) return usual;
  const std::optional<Winner> winner = options.tuner->winner_of(name_of(usual));
  if (!winner || winner->number == 0) return usual;
  FusionKernel tuned = generate_kernel(fusion, target, options, winner->number);
  return name_of(tuned) == winner->name ? tuned : usual;
}

}  // namespace jaxe::codegen
