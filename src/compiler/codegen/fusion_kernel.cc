#include "compiler/codegen/fusion_kernel.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/fusion/block_fusion.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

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
      emit_fusion(required(fusion::analyze_fusion(fused)), inputs_, outputs_, std::nullopt);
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

  // Neighbouring pieces of a block fusion's arrays.
  struct Block {
    int64_t pieces = 1;  // in all
    Index first;
    int64_t length = 1;
  };

  void emit_fusion(const fusion::FusionAnalysis& analysis, const std::vector<Array>& inputs,
                   std::vector<Array> outputs, const std::optional<Block>& block) {
    Elemental values(builder_);
    for (size_t i = 0; i < inputs.size(); ++i)
      values.bind(*analysis.computation->parameters()[i], inputs[i]);
    const auto [pieces, first, length] = block.value_or(Block{1, 0, 1});
    const Dims grid = required(fusion::block_grid(analysis.space, pieces));
    Box box{delinearize(first, grid), fusion::block_dims(analysis.space, grid, length)};
    for (size_t dim = 0; dim < grid.size(); ++dim)
      box.origin[dim] = box.origin[dim] * (analysis.space[dim] / grid[dim]);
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

  void emit_blocks(const fusion::BlockFusion& block_fusion) {
    const fusion::Blocking blocking = required(choose_blocks(block_fusion, target_));
    const int64_t whole = blocking.line / blocking.length;
    const int64_t rest = blocking.line % blocking.length;
    builder_.task_loop(blocking.blocks(), [&](const Index& number) {
      const Index place = number % blocking.blocks_in_line();
      const auto emit = [&](const Index& known_place, int64_t length) {
        const Index first =
            number / blocking.blocks_in_line() * blocking.line + known_place * blocking.length;
        emit_block(block_fusion, {blocking.pieces, first, length});
      };
      if (rest == 0) return emit(place, blocking.length);
      const Value is_whole = within(builder_, place, kernel::below(whole)).holds;
      const double share = 1 / static_cast<double>(whole + 1);
      builder_.when(is_whole, 1 - share, [&] {
        builder_.scope(
            [&] { emit(narrow(builder_, place, kernel::below(whole)), blocking.length); });
      });
      builder_.when(~is_whole, share, [&] { emit(whole, rest); });
    });
  }

  // What only the later fusions read is never stored whole: the task's own memory holds one block.
  void emit_block(const fusion::BlockFusion& block_fusion, const Block& block) {
    const hlo::Computation& fused = *fusion_.called[0];
    std::unordered_map<const Instruction*, Array> arrays;
    for (size_t i = 0; i < inputs_.size(); ++i) arrays[fused.parameters()[i]] = inputs_[i];
    for (size_t i = 0; i < outputs_.size(); ++i) arrays[fused.root()->operand(i)] = outputs_[i];
    const std::vector<fusion::BlockFusion::Member>& members = block_fusion.members;
    const auto is_result = [&](size_t i) {
      return std::ranges::count(fused.root()->operands(), members[i].fusion) > 0;
    };
    for (size_t i = 0; i < members.size(); ++i) {
      const fusion::BlockFusion::Member& member = members[i];
      if (!arrays.contains(member.fusion)) {
        const int64_t piece = member.fusion->shape.element_count() / block.pieces;
        Array& array = arrays[member.fusion] =
            Array::allocate(builder_, member.fusion->shape.dtype, piece * block.length,
                            is_gpu(target_) ? kernel::Space::kLocal : kernel::Space::kPrivate);
        array.origin = block.first * piece;
      }
      std::vector<Array> inputs;
      for (const Instruction* operand : member.fusion->operands())
        inputs.push_back(arrays.at(&fusion::under_bitcasts(*operand)));
      builder_.scope([&] {
        emit_fusion(member.analysis, inputs, {arrays.at(member.fusion)}, block);
        // A result may be read by the members after it, and overwrite what those before read.
        const bool orders_results = i + 1 < members.size() && (is_result(i) || is_result(i + 1));
        if (is_gpu(target_))
          builder_.barrier(orders_results ? kernel::Fence::kAll : kernel::Fence::kLocal);
      });
    }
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
