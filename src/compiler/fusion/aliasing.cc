#include "compiler/fusion/aliasing.h"

#include "compiler/fusion/block_fusion.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;

bool has_same_elements(const Shape& a, const Shape& b) {
  return a.element_count() == b.element_count() && a.byte_size() == b.byte_size();
}

// Other kinds read an element at another time than they write it.
bool can_overwrite(const FusionAnalysis& analysis, size_t input) {
  const bool reads_before_it_writes = analysis.kind == Kind::kLoop ||
                                      analysis.kind == Kind::kReduction ||
                                      analysis.kind == Kind::kMatmul;
  return reads_before_it_writes && analysis.inputs[input].is_read_in_step;
}

// The members before the writer are done with a block when it is overwritten, provided that no
// other block reads it.
bool can_overwrite(const BlockFusion& block_fusion, const Instruction* parameter,
                   const Instruction* writer) {
  bool is_written = false;
  for (const BlockFusion::Member& member : block_fusion.members) {
    for (size_t i = 0; i < member.analysis.inputs.size(); ++i) {
      if (&under_bitcasts(*member.fusion->operand(i)) != parameter) continue;
      const bool is_safe =
          member.fusion == writer
              ? can_overwrite(member.analysis, i)
              : !is_written &&
                    member.analysis.inputs[i].aligned_blocks % block_fusion.aligned_blocks == 0;
      if (!is_safe) return false;
    }
    is_written |= member.fusion == writer;
  }
  return true;
}

}  // namespace

std::vector<Alias> in_place_updates(const Instruction& fusion) {
  const Instruction& root = *fusion.called[0]->root();
  std::vector<Alias> aliases;
  for (size_t i = 0; i < in_place_count(root); ++i) {
    aliases.push_back({static_cast<int>(i), static_cast<int>(root.operand(i)->attributes.index)});
  }
  return aliases;
}

std::vector<Alias> possible_overwrites(const Instruction& fusion) {
  const hlo::Computation& fused = *fusion.called[0];
  const std::optional<BlockFusion> block_fusion =
      is_block_fusion(fusion) ? analyze_blocks(fused) : std::nullopt;
  const std::optional<FusionAnalysis> analysis =
      block_fusion ? std::nullopt : analyze_fusion(fused);
  const std::vector<Shape> outputs = fusion.shape.leaves();
  std::vector<Alias> aliases;
  for (int output = 0; output < std::ssize(outputs); ++output) {
    for (int operand = 0; operand < std::ssize(fusion.operands()); ++operand) {
      if (!has_same_elements(outputs[output], fusion.operand(operand)->shape)) continue;
      if (block_fusion ? can_overwrite(*block_fusion, fused.parameters()[operand],
                                       fused.root()->operand(output))
                       : analysis && can_overwrite(*analysis, operand)) {
        aliases.push_back({output, operand});
      }
    }
  }
  return aliases;
}

}  // namespace jaxe::fusion
