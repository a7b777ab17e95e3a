#include "compiler/fusion/fusion.h"

#include "compiler/fusion/attention.h"
#include "compiler/fusion/attention_epilogue.h"
#include "compiler/fusion/block_fusion.h"
#include "compiler/fusion/block_planner.h"
#include "compiler/fusion/canonical_forms.h"
#include "compiler/fusion/gpu_scatters.h"
#include "compiler/fusion/packed_dots.h"
#include "compiler/fusion/planner.h"
#include "compiler/fusion/shared_epilogues.h"
#include "compiler/fusion/split_reductions.h"
#include "compiler/fusion/split_scans.h"

namespace jaxe::fusion {
namespace {

// What the computation's kernels have to themselves.
Target target_of(const hlo::Computation& computation, const Target& device) {
  return computation.runs_on_one_core ? one_core_of(device) : device;
}

}  // namespace

void fuse(hlo::Module& module, const Target& device, bool fuses) {
  // The other half is left for outputs and scratch memory.
  const int64_t max_operands = max_arguments(device) / 2;
  for (hlo::Computation* computation : module.control_flow_computations()) {
    const Target target = target_of(*computation, device);
    if (!is_gpu(target)) multiply_by_words(*computation, target);
    make_canonical(*computation, target);
    if (!is_gpu(target)) continue;
    prepare_scatters_for_gpu(*computation, target);
    if (fuses) absorb_attention_epilogues(*computation);
  }
  for (hlo::Computation* computation : module.control_flow_computations()) {
    const Target target = target_of(*computation, device);
    split_scans(*computation, target);
    split_reductions(*computation, target);
    computation->remove_dead();
    form_fusions(*computation, target, max_operands, fuses);
    computation->remove_dead();
    if (!fuses) continue;
    form_block_fusions(*computation, target, max_operands);
    computation->remove_dead();
    share_epilogues(*computation, max_operands);
  }
  module.remove_dead();
}

bool is_emittable(const hlo::Instruction& fusion, const Target& target) {
  const size_t arguments = fusion.operands().size() + fusion.shape.leaves().size();
  if (static_cast<int64_t>(arguments) > max_arguments(target)) return false;
  if (hlo::is_attention_fusion(fusion)) {
    const std::optional<Attention> attention = analyze_attention(*fusion.called[0]);
    return attention && suits(*attention, target);
  }
  if (!is_block_fusion(fusion)) {
    const std::optional<FusionAnalysis> analysis = analyze_fusion(*fusion.called[0]);
    return analysis && (is_gpu(target) || !needs_gpu(*analysis->hero));
  }
  const std::optional<BlockFusion> block_fusion = analyze_blocks(*fusion.called[0]);
  return block_fusion && choose_blocks(*block_fusion, target);
}

}  // namespace jaxe::fusion
