// A row fusion is a group of fusions that can all be cut into the same number of parts, so that a
// part of each needs only the same part of those before it. One kernel takes each part through all
// the fusions while it is in the cache. Softmax, norms and attention come out this way.
//
// Its computation holds parameters, plain fusions, bitcasts and a root tuple.
#pragma once

#include <optional>
#include <vector>

#include "base/target.h"
#include "compiler/fusion/analysis.h"

namespace jaxe::fusion {

struct Rows {
  struct Member {
    const hlo::Instruction* fusion;
    FusionAnalysis analysis;
  };

  std::vector<Member> members;  // in the order that they run
  int64_t aligned_parts = 0;    // the count of parts must divide this
};

inline constexpr std::string_view kRowFusionKind = "kCustom";

inline bool is_row_fusion(const hlo::Instruction& fusion) {
  return fusion.attributes.fusion_kind == kRowFusionKind;
}

const hlo::Instruction& under_bitcasts(const hlo::Instruction& instruction);

// Nothing if no emitter takes the computation.
std::optional<Rows> analyze_rows(const hlo::Computation& computation);

// The best count of parts for these members, or nothing if none would pay.
std::optional<int64_t> choose_parts(const std::vector<const Rows::Member*>& members,
                                    int64_t aligned_parts, const Target& target);
std::optional<int64_t> choose_parts(const Rows& rows, const Target& target);

}  // namespace jaxe::fusion
