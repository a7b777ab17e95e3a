// A block fusion is a group of fusions that can all be cut into the same number of blocks, so that
// a block of each needs only the same block of those before it. One kernel takes each block through
// all the fusions while it is in the cache. Softmax, norms and short attention come out this way.
//
// Its computation holds parameters, plain fusions, bitcasts and a root tuple.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/target.h"
#include "compiler/fusion/analysis.h"

namespace jaxe::fusion {

struct BlockFusion {
  struct Member {
    const hlo::Instruction* fusion;
    FusionAnalysis analysis;
  };

  std::vector<Member> members;  // in the order that they run
  int64_t aligned_blocks = 0;   // the count of pieces must divide this
};

inline constexpr std::string_view kBlockFusionKind = "kCustom";

inline bool is_block_fusion(const hlo::Instruction& fusion) {
  return fusion.attributes.fusion_kind == kBlockFusionKind;
}

const hlo::Instruction& under_bitcasts(const hlo::Instruction& instruction);
// Whether the value, or a bitcast of it, is the root or has a user that is not inside.
bool is_used_outside(const hlo::Instruction& value,
                     const std::function<bool(const hlo::Instruction&)>& is_inside);

// Nothing if no emitter takes the computation.
std::optional<BlockFusion> analyze_blocks(const hlo::Computation& computation);

// The best blocks for these members, or nothing if none would pay.
std::optional<Blocking> choose_blocks(const std::vector<const BlockFusion::Member*>& members,
                                      int64_t aligned_blocks, const Target& target);
std::optional<Blocking> choose_blocks(const BlockFusion& block_fusion, const Target& target);

}  // namespace jaxe::fusion
