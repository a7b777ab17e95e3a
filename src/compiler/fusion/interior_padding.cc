#include "compiler/fusion/interior_padding.h"

#include <bit>
#include <utility>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {
namespace {

constexpr int64_t kFewestElements = 4096;

bool is_large_pad(const hlo::Instruction& instruction) {
  return instruction.opcode == hlo::Opcode::kPad &&
         instruction.shape.element_count() >= kFewestElements &&
         instruction.operand(0)->shape.element_count() > 0;
}

}  // namespace

bool pads_at_odd_distances(const hlo::Instruction& instruction) {
  return is_large_pad(instruction) && instruction.operand(0)->shape.dims.back() > 1 &&
         !std::has_single_bit<uint64_t>(instruction.attributes.padding.back().interior + 1);
}

hlo::Value pad_in_cells(const hlo::Instruction& pad) {
  const hlo::Value x = operand_of(pad, 0);
  const hlo::Value filler = operand_of(pad, 1);
  std::vector<hlo::PadDim> around = pad.attributes.padding;
  const int64_t gap = std::exchange(around.back().interior, 0);
  std::vector<hlo::PadDim> within(x.rank() + 1);
  within.back().low = std::clamp<int64_t>(around.back().low, 0, gap);
  within.back().high = gap - within.back().low;
  around.back().low -= within.back().low;
  around.back().high -= within.back().high;
  Dims dims = x.dims();
  dims.back() *= gap + 1;
  const hlo::Value cells = hlo::pad(reshape(x, joined(x.dims(), Dims{1})), filler, within);
  return hlo::pad(reshape(cells, dims), filler, around);
}

bool makes_cells(const hlo::Instruction& instruction) {
  return is_large_pad(instruction) && instruction.operand(0)->shape.dims.back() == 1 &&
         !std::has_single_bit<uint64_t>(instruction.shape.dims.back()) &&
         instruction.users().size() == 1 && is_reshape(*instruction.users()[0]);
}

}  // namespace jaxe::fusion
