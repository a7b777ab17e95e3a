// The form of an attention fusion, which passes/attention writes and fusion/attention.h reads.
//
// Its body is plain HLO. Scores are dots of parameters [batch, queries, d] and [batch, keys, d].
// Elementwise ops on [batch, queries, keys] make weights of them, and each result is a dot of some
// weights with a parameter. With a softmax, the first two results are the largest logit of each
// query and the sum of its weights. On a GPU the parameters may be read through views, and a dot
// may have an epilogue (see fusion/attention_epilogue.h).
//
// Two last parameters, which nothing in the body reads, may say what can be skipped:
// - s32[2, batch, n]: for each query, or each key if the results are by key, the first position
//   on the other side and the end. Beyond these the weights are zero.
// - With a softmax, f32[]: that holds only for a query whose largest logit is above this.
#pragma once

#include <algorithm>

#include "base/target.h"
#include "compiler/hlo/module.h"

namespace jaxe::hlo {

inline constexpr std::string_view kAttentionFusionKind = "kOutput";

// With so few, the scores are no larger than the keys and values, which must then not be copied.
// Its keys and values may be any elementwise ops and views.
constexpr int64_t kMaxDecodingQueries = 31;
constexpr size_t kMaxAttentionScores = 2;
constexpr size_t kMaxAttentionProducts = 2;

// The smallest work-group of a GPU's kernel takes this much local memory.
inline int64_t max_attention_features(const Target& target) {
  constexpr int64_t kMost = 256;
  constexpr int64_t kLocalBytesPerFeature = 384;
  return is_gpu(target) ? std::min(kMost, target.local_memory_bytes / kLocalBytesPerFeature)
                        : kMost;
}

// The dimensions of the scores.
enum AttentionDim : int8_t { kBatchDim, kQueryDim, kKeyDim };

inline AttentionDim opposite(AttentionDim side) { return side == kKeyDim ? kQueryDim : kKeyDim; }

inline bool is_attention_fusion(const Instruction& fusion) {
  return fusion.attributes.fusion_kind == kAttentionFusionKind &&
         fusion.called[0]->root()->opcode == Opcode::kTuple;
}

}  // namespace jaxe::hlo
