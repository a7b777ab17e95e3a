#include "compiler/codegen/elemental/transpose.h"

#include <functional>
#include <unordered_set>

namespace jaxe::codegen {
namespace {

using hlo::Instruction;

constexpr size_t kMaxTransposes = 4;

Indices operand_index(const Instruction& instruction, const Indices& index) {
  return fusion::is_view(instruction) ? fusion::source_index(instruction, index, {}) : index;
}

}  // namespace

std::optional<TiledTransposes> TiledTransposes::of(const FusionContext& context, int64_t min_side) {
  const Dims& dims = context.box.dims;
  TiledTransposes transposes(context);
  transposes.write_dim_ = innermost_dim(dims);
  if (transposes.write_dim_ < 0 || dims[transposes.write_dim_] < min_side) return std::nullopt;
  const Indices variables = context.builder.indices().variables(dims);

  const auto needs_tiles = [&](const Index& source) {
    if (std::abs(stride_along(source, variables[transposes.write_dim_])) < min_side) return false;
    for (int64_t dim = 0; dim < transposes.write_dim_ && transposes.read_dim_ < 0; ++dim) {
      if (dims[dim] >= min_side && stride_along(source, variables[dim]) == 1)
        transposes.read_dim_ = dim;
    }
    return transposes.read_dim_ >= 0 && stride_along(source, variables[transposes.read_dim_]) == 1;
  };
  Path path;
  std::unordered_set<const Instruction*> seen;
  const std::function<void(const Instruction&, const Indices&)> search =
      [&](const Instruction& instruction, const Indices& index) {
        const bool passes_on = fusion::is_view(instruction) || is_elementwise(instruction.opcode);
        if (!passes_on || transposes.size() == kMaxTransposes || !seen.insert(&instruction).second)
          return;
        path.push_back(&instruction);
        const Indices next = operand_index(instruction, index);
        if (instruction.opcode == hlo::Opcode::kTranspose &&
            needs_tiles(fusion::position_in(*instruction.operand(0), next))) {
          transposes.paths_.push_back(path);
        } else {
          for (const Instruction* operand : instruction.operands()) search(*operand, next);
        }
        path.pop_back();
      };
  search(context.hero(), variables);
  return transposes.size() > 0 ? std::optional(transposes) : std::nullopt;
}

Indices TiledTransposes::follow(const Path& path, Indices index) {
  for (size_t i = 0; i + 1 < path.size(); ++i) index = operand_index(*path[i], index);
  return index;
}

Number TiledTransposes::read(size_t which, const Indices& index) const {
  return context_->values.at(*paths_[which].back(), follow(paths_[which], index));
}

void TiledTransposes::supply(size_t which, const Indices& index, const Number& number) const {
  context_->values.remember(*paths_[which].back(), follow(paths_[which], index), {number});
}

}  // namespace jaxe::codegen
