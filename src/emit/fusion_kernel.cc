#include "emit/fusion_kernel.h"

#include <unordered_map>

#include "base/error.h"
#include "emit/cpu/kernels.h"
#include "fusion/rows.h"
#include "kernel/printer.h"

namespace jaxe::emit {
namespace {

using fusion::Kind;
using hlo::Instruction;

constexpr std::pair<Kind, void (*)(const StageContext&)> kCpuEmitters[] = {
    {Kind::kLoop, cpu::emit_loop},
    {Kind::kFold, cpu::emit_fold},
    {Kind::kMatrixProduct, cpu::emit_matrix_product},
    {Kind::kScan, cpu::emit_scan},
    {Kind::kUpdate, cpu::emit_update},
    {Kind::kScatter, cpu::emit_scatter},
    {Kind::kSort, cpu::emit_sort},
    {Kind::kTopK, cpu::emit_top_k},
};

int64_t count_flops(const hlo::Computation& computation) {
  int64_t flops = 0;
  for (const Instruction* instruction : computation.post_order()) {
    const int64_t count = product(fusion::result_dims(*instruction));
    const hlo::Opcode opcode = instruction->opcode;
    if (opcode == hlo::Opcode::kFusion) {
      flops += count_flops(*instruction->called[0]);
    } else if (opcode == hlo::Opcode::kDot || opcode == hlo::Opcode::kConvolution) {
      flops += 2 * count * product(fusion::term_dims(*instruction));
    } else if (is_elementwise(opcode) || fusion::as_scan(*instruction)) {
      flops += count;
    } else if (opcode == hlo::Opcode::kReduce || opcode == hlo::Opcode::kReduceWindow) {
      flops += count * product(fusion::term_dims(*instruction));
    }
  }
  return flops;
}

class Generator {
 public:
  Generator(const Instruction& fusion, const Target& target) : fusion_(fusion), target_(target) {
    for (const Instruction* operand : fusion.operands())
      inputs_.push_back(parameter(operand->shape));
    for (const Shape& shape : fusion.shape.leaves()) outputs_.push_back(parameter(shape));
  }

  FusionKernel run() {
    const hlo::Computation& fused = *fusion_.called[0];
    if (fusion::is_row_fusion(fusion_)) {
      emit_rows(required(fusion::analyze_rows(fused)));
    } else {
      emit_stage(required(fusion::analyze_stage(fused)), inputs_, outputs_, 0, 1);
    }
    FusionKernel result{
        {}, scratch_.sizes(), builder_.most_tasks(), builder_.cycles(), count_flops(fused)};
    result.text = print_function(builder_.finish());
    return result;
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

  void emit_stage(const fusion::Stage& stage, const std::vector<Array>& inputs,
                  std::vector<Array> outputs, const Index& part, int64_t parts) {
    Elemental values(builder_);
    for (size_t i = 0; i < inputs.size(); ++i)
      values.bind(*stage.computation->parameters()[i], inputs[i]);
    const Dims grid = required(fusion::part_grid(stage.space, parts));
    Box box{delinearize(part, grid), stage.space};
    for (size_t dim = 0; dim < grid.size(); ++dim) {
      box.dims[dim] /= grid[dim];
      box.origin[dim] = box.origin[dim] * box.dims[dim];
    }
    const StageContext context{builder_,           target_,        stage,     values, scratch_,
                               std::move(outputs), std::move(box), parts == 1};
    for (const auto& [kind, emit] : kCpuEmitters) {
      if (kind == stage.kind) emit(context);
    }
  }

  // What only the later stages read is never stored whole: a private array holds one part of it.
  void emit_rows(const fusion::Rows& rows) {
    const hlo::Computation& fused = *fusion_.called[0];
    const int64_t parts = required(choose_parts(rows, target_));
    std::unordered_map<const Instruction*, Array> arrays;
    for (size_t i = 0; i < inputs_.size(); ++i) arrays[fused.parameters()[i]] = inputs_[i];
    for (size_t i = 0; i < outputs_.size(); ++i) arrays[fused.root()->operand(i)] = outputs_[i];
    builder_.task_loop(parts, [&](const Index& part) {
      for (const fusion::Rows::Member& member : rows.members) {
        if (!arrays.contains(member.fusion)) {
          const int64_t count = member.fusion->shape.element_count() / parts;
          Array& array = arrays[member.fusion] =
              Array::allocate(builder_, member.fusion->shape.dtype, count);
          array.origin = part * count;
        }
        std::vector<Array> inputs;
        for (const Instruction* operand : member.fusion->operands())
          inputs.push_back(arrays.at(&fusion::under_bitcasts(*operand)));
        builder_.scope(
            [&] { emit_stage(member.stage, inputs, {arrays.at(member.fusion)}, part, parts); });
      }
    });
  }

  const Instruction& fusion_;
  const Target& target_;
  Builder builder_;
  Scratch scratch_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

}  // namespace

FusionKernel generate_kernel(const Instruction& fusion, const Target& target) {
  try {
    return Generator(fusion, target).run();
  } catch (const Error& error) {
    fail(error.code(), error.what(), ", in ", describe(fusion));
  }
}

}  // namespace jaxe::emit
