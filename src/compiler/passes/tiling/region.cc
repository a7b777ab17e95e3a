#include "compiler/passes/tiling/region.h"

#include <algorithm>

#include "compiler/passes/patterns.h"

namespace jaxe::passes {

Generated::Generated(const Computation& computation) : by_id_(computation.id_bound()) {
  using enum Opcode;
  for (const Instruction* each : computation.post_order()) {
    const Opcode opcode = each->opcode;
    const bool passes_on = is_elementwise(opcode) || opcode == kReshape || opcode == kTranspose;
    by_id_[each->id()] =
        opcode == kIota || opcode == kBroadcast ||
        (opcode == kConstant && each->shape.is_array() && each->shape.rank() == 0) ||
        (passes_on && std::ranges::all_of(each->operands(), [&](const Instruction* operand) {
           return contains(*operand);
         }));
  }
}

std::optional<Region> find_region(const Instruction& matmul, int64_t dim,
                                  const Generated& generated) {
  const auto is_large = [&](const Instruction* each) {
    return each->shape.is_array() && 2 * each->shape.element_count() > matmul.shape.element_count();
  };
  Region region;
  std::vector<const Instruction*> pending;
  // Gives the instruction the split that fits, and returns whether there is one.
  const auto reach = [&](const Instruction* each, const std::function<bool(const Split&)>& fits) {
    auto& members = is_large(each) ? region.large : region.sinks;
    if (const auto known = members.find(each); known != members.end()) return fits(known->second);
    const std::vector<Split> splits = splits_of(*each);
    const auto split = std::ranges::find_if(splits, fits);
    if (split == splits.end()) return false;
    members[each] = *split;
    pending.push_back(each);
    return true;
  };
  const auto along = [](int64_t wanted) {
    return [wanted](const Split& split) { return split.dim == wanted; };
  };
  reach(&matmul, along(dim));
  while (!pending.empty()) {
    const Instruction* each = pending.back();
    pending.pop_back();
    const Split split = (is_large(each) ? region.large : region.sinks).at(each);
    for (size_t i = 0; i < each->operands().size(); ++i) {
      const Instruction* operand = each->operand(i);
      if (!is_large(operand) || generated.contains(*operand)) continue;
      // One large matmul after another is a network's layers, which are too costly to repeat.
      if (is_large(each) && each->opcode == Opcode::kDot) return std::nullopt;
      // What only passes into the region, as a bias may, stays as it is.
      const bool belongs = !splits_of(*operand).empty();
      if (belongs && !reach(operand, along(split.operand_dims[i]))) return std::nullopt;
    }
    if (!is_large(each)) continue;
    if (split.dim == kWhole || each == each->parent()->root()) return std::nullopt;
    for (const Instruction* user : each->users()) {
      const auto takes_slices = [&](const Split& candidate) {
        for (size_t i = 0; i < user->operands().size(); ++i) {
          if (user->operand(i) == each && candidate.operand_dims[i] != split.dim) return false;
        }
        return true;
      };
      if (!reach(user, takes_slices)) return std::nullopt;
    }
  }
  const bool feeds_matmul = std::ranges::any_of(
      region.sinks, [](const auto& sink) { return sink.first->opcode == Opcode::kDot; });
  return feeds_matmul ? std::optional(std::move(region)) : std::nullopt;
}

}  // namespace jaxe::passes
