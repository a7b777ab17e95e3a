#include "compiler/codegen/work.h"

#include <algorithm>
#include <bit>

#include "compiler/fusion/attention.h"
#include "compiler/fusion/indexing.h"
#include "compiler/fusion/kinds.h"

namespace jaxe::codegen {
namespace {

using hlo::Instruction;
using hlo::Opcode;

int64_t count_of(const Instruction& instruction) {
  return product(fusion::result_dims(instruction));
}

int64_t count_flops(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::kFusion: {
      int64_t flops = 0;
      for (const Instruction* fused : instruction.called[0]->post_order())
        flops += count_flops(*fused);
      return flops;
    }
    case Opcode::kDot:
    case Opcode::kConvolution:
      return 2 * count_of(instruction) * product(fusion::reduced_dims_of(instruction));
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return count_of(instruction) *
             (fusion::as_scan(instruction) ? 1 : product(fusion::reduced_dims_of(instruction)));
    case Opcode::kFft:
      return 5 * count_of(instruction) *
             std::bit_width<uint64_t>(instruction.shape.dims.back() - 1);
    default:
      return is_elementwise(instruction.opcode) ? count_of(instruction) : 0;
  }
}

// An update in place writes only as much as it is given.
int64_t elements_written(const Instruction& update) { return product(fusion::update_dims(update)); }

int64_t elements_read(const Instruction& value) {
  int64_t total = 0;
  for (const Instruction* user : value.users()) {
    const std::vector<Instruction*>& operands = user->operands();
    const size_t number = std::find(operands.begin(), operands.end(), &value) - operands.begin();
    if (user->opcode == Opcode::kFusion) {
      total += elements_read(*user->called[0]->parameters()[number]);
    } else if (fusion::is_reshape(*user) && !user->users().empty()) {
      total += elements_read(*user);
    } else if (number < fusion::in_place_count(*user)) {
      total += user->opcode == Opcode::kScatter ? elements_written(*user) : 0;
    } else {
      total += number == 0 && fusion::takes_piece(*user) ? count_of(*user) : count_of(value);
    }
  }
  return std::min(total, count_of(value));
}

}  // namespace

Work work_of(const Instruction& fusion) {
  const hlo::Computation& fused = *fusion.called[0];
  // How much a mask leaves to do is known only at run time.
  const bool skips = hlo::is_attention_fusion(fusion) && fusion::analyze_attention(fused)->ranges;
  Work work{skips ? 0 : count_flops(fusion)};
  for (const Instruction* parameter : fused.parameters())
    work.bytes += elements_read(*parameter) * byte_width(parameter->shape.dtype);
  const bool is_in_place = fusion::in_place_count(*fused.root()) > 0;
  for (const Shape& shape : fusion.shape.leaves()) {
    work.bytes +=
        is_in_place ? elements_written(*fused.root()) * byte_width(shape.dtype) : shape.byte_size();
  }
  return work;
}

}  // namespace jaxe::codegen
