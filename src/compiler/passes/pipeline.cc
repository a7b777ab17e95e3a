#include "compiler/hlo/fp64.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/routines.h"

namespace jaxe::passes {
namespace {

// Each round reaches about one level further through nested loops.
constexpr int kMaxLoopRounds = 8;

}  // namespace

void prepare_for_fusion(hlo::Module& module, const Target& target, Effort effort,
                        const Observer& observe, const Libraries& libraries) {
  const auto run = [&](std::string_view name, void (*pass)(hlo::Module&)) {
    pass(module);
    observe(name, module);
  };
  run("inline", inline_calls);
  if (call_libraries(module, target, libraries, Moment::kBeforeExpansion)) {
    observe("libraries", module);
  }
  if (!is_gpu(target)) run("routines", call_routines);
  expand(module, target);
  observe("expand", module);
  if (expand_wide_ops(module, target)) observe("wide", module);
  run("simplify", simplify);
  if (pack_ports(module)) run("packing", simplify);
  const auto settle_loops = [&] {
    for (int round = 0; round < kMaxLoopRounds && simplify_loops(module); ++round) {
      observe("loops", module);
      run("simplify", simplify);
    }
  };
  if (effort == Effort::kFull) settle_loops();
  if (effort == Effort::kFull && fuse_attention(module, target)) run("attention", simplify);
  if (effort == Effort::kFull && tile_large_values(module, target)) {
    run("tiling", simplify);
    settle_loops();
  }
  run("barriers", remove_barriers);
  // A barrier may have stood between a wide constant and the conversion that narrows it.
  if (!target.has_fp64 && find_fp64(module) != nullptr) run("simplify", simplify);
  if (call_libraries(module, target, libraries, Moment::kAfterSimplification)) {
    run("libraries", simplify);
  }
  run("fills", skip_overwritten_fills);
  if (effort == Effort::kFull && !is_gpu(target)) prepack_weights(module, target);
  choose_parallel_loops(module, target);
  check_supported(module, target);
}

}  // namespace jaxe::passes
