#include "compiler/codegen/fusion_kernel.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/fusion/block_fusion.h"

namespace jaxe::codegen {
namespace {

using fusion::Kind;
using hlo::Instruction;

using FusionEmitter = void (*)(const FusionContext&);

struct Schedules {
  Kind kind;
  FusionEmitter cpu;
  FusionEmitter gpu;
};

constexpr Schedules kSchedules[] = {
    {Kind::kLoop, cpu::emit_loop, gpu::emit_loop},
    {Kind::kReduction, cpu::emit_reduction, gpu::emit_reduction},
    {Kind::kMatmul, cpu::emit_matmul, gpu::emit_matmul},
    {Kind::kScan, cpu::emit_scan, gpu::emit_scan},
    {Kind::kButterfly, cpu::emit_butterflies, gpu::emit_fft},
    {Kind::kUpdate, cpu::emit_update, gpu::emit_update},
    {Kind::kScatter, cpu::emit_scatter, gpu::emit_scatter},
    {Kind::kSort, cpu::emit_sort, gpu::emit_sort},
    {Kind::kTopK, cpu::emit_top_k, gpu::emit_top_k},
    {Kind::kPanel, nullptr, gpu::emit_panel},
};

class Generator {
 public:
  Generator(const Instruction& fusion, const Target& target, const CodegenOptions& options,
            Launch& launch)
      : fusion_(fusion), target_(target), options_(options), launch_(launch), builder_(target) {
    for (const Instruction* operand : fusion.operands())
      inputs_.push_back(parameter(operand->shape));
    for (const Shape& shape : fusion.shape.leaves()) outputs_.push_back(parameter(shape));
    if (options.checks_bounds)
      builder_.check_bounds(scratch_.allocate(builder_, DType::kU8, 1).buffer);
  }

  void add_to(FusionKernel& kernel) {
    const hlo::Computation& fused = *fusion_.called[0];
    if (fusion::is_block_fusion(fusion_)) {
      emit_blocks(required(fusion::analyze_blocks(fused)));
    } else if (hlo::is_attention_fusion(fusion_)) {
      const fusion::Attention attention = required(fusion::analyze_attention(fused));
      const auto on_gpu = attention.is_decoding() ? gpu::emit_decoding : gpu::emit_attention;
      (is_gpu(target_) ? on_gpu : cpu::emit_attention)(
          {builder_, target_, attention, inputs_, outputs_, scratch_, launch_});
    } else {
      emit_fusion(required(fusion::analyze_fusion(fused)), inputs_, outputs_, std::nullopt, 1);
    }
    kernel.scratch_sizes = scratch_.sizes();
    kernel.constants = scratch_.constants();
    kernel.variant_count = launch_.variant_count;
    kernel.launches.push_back(builder_.finish());
  }

 private:
  template <typename T>
  T required(std::optional<T> analysis) const {
    if (!analysis) internal("no kernel can compute ", describe(fusion_));
    return std::move(*analysis);
  }

  Array parameter(const Shape& shape) {
    return Array::parameter(builder_, shape.dtype, shape.element_count());
  }

  void emit_fusion(const fusion::FusionAnalysis& analysis, const std::vector<Array>& inputs,
                   std::vector<Array> outputs, const std::optional<Index>& block, int64_t blocks) {
    Elemental values(builder_);
    for (size_t i = 0; i < inputs.size(); ++i)
      values.bind(*analysis.computation->parameters()[i], inputs[i]);
    const Dims grid = required(fusion::block_grid(analysis.space, blocks));
    Box box{delinearize(block.value_or(0), grid), analysis.space};
    for (size_t dim = 0; dim < grid.size(); ++dim) {
      box.dims[dim] /= grid[dim];
      box.origin[dim] = box.origin[dim] * box.dims[dim];
    }
    const FusionContext context{builder_, target_, options_,           analysis,       values,
                                scratch_, launch_, std::move(outputs), std::move(box), !block};
    const Schedules* schedules =
        std::find_if(std::begin(kSchedules), std::end(kSchedules),
                     [&](const Schedules& each) { return each.kind == analysis.kind; });
    const FusionEmitter emit = is_gpu(target_) ? schedules->gpu : schedules->cpu;
    if (!is_gpu(target_) && fusion::needs_gpu(*analysis.hero))
      unimplemented("only a GPU has such a kernel");
    emit(context);
  }

  // What only the later fusions read is never stored whole: the task's own memory holds one block.
  void emit_blocks(const fusion::BlockFusion& block_fusion) {
    const hlo::Computation& fused = *fusion_.called[0];
    const int64_t blocks = required(choose_blocks(block_fusion, target_));
    std::unordered_map<const Instruction*, Array> arrays;
    for (size_t i = 0; i < inputs_.size(); ++i) arrays[fused.parameters()[i]] = inputs_[i];
    for (size_t i = 0; i < outputs_.size(); ++i) arrays[fused.root()->operand(i)] = outputs_[i];
    const std::vector<fusion::BlockFusion::Member>& members = block_fusion.members;
    const auto is_result = [&](size_t i) {
      return std::ranges::count(fused.root()->operands(), members[i].fusion) > 0;
    };
    builder_.task_loop(blocks, [&](const Index& block) {
      for (size_t i = 0; i < members.size(); ++i) {
        const fusion::BlockFusion::Member& member = members[i];
        if (!arrays.contains(member.fusion)) {
          const int64_t count = member.fusion->shape.element_count() / blocks;
          Array& array = arrays[member.fusion] =
              Array::allocate(builder_, member.fusion->shape.dtype, count,
                              is_gpu(target_) ? kernel::Space::kLocal : kernel::Space::kPrivate);
          array.origin = block * count;
        }
        std::vector<Array> inputs;
        for (const Instruction* operand : member.fusion->operands())
          inputs.push_back(arrays.at(&fusion::under_bitcasts(*operand)));
        builder_.scope([&] {
          emit_fusion(member.analysis, inputs, {arrays.at(member.fusion)}, block, blocks);
          // A result may be read by the members after it, and overwrite what those before read.
          const bool orders_results = i + 1 < members.size() && (is_result(i) || is_result(i + 1));
          if (is_gpu(target_))
            builder_.barrier(orders_results ? kernel::Fence::kAll : kernel::Fence::kLocal);
        });
      }
    });
  }

  const Instruction& fusion_;
  const Target& target_;
  const CodegenOptions& options_;
  Launch& launch_;
  Builder builder_;
  Scratch scratch_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

}  // namespace

FusionKernel generate_kernel(const Instruction& fusion, const Target& target,
                             const CodegenOptions& options, int variant) {
  try {
    FusionKernel kernel;
    for (Launch launch{.variant = variant}; launch.number < launch.count; ++launch.number)
      Generator(fusion, target, options, launch).add_to(kernel);
    return kernel;
  } catch (const Error& error) {
    fail(error.code(), error.what(), ", in ", describe(fusion));
  }
}

}  // namespace jaxe::codegen
