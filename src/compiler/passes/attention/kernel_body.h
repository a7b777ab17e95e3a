// Writes one attention fusion from a region. Between the dots it computes in float32.
#pragma once

#include <unordered_map>

#include "compiler/passes/attention/outline.h"
#include "compiler/passes/attention/region.h"

namespace jaxe::passes {

// How the matrices are stored for the kernels.
struct MatrixFormat {
  DType dtype = DType::kF32;
  // Values are transposed, so that the positions that are summed over are neighbours. The others
  // stay where they are, if their features are.
  bool is_for_tiles = false;
  // Keys and values are read as the program has them.
  bool is_in_place = false;
};

// [batch, queries] of float32, for an array that is the same for all keys.
Value by_query(const AttentionRegion& region, const Labelled& array);
// [batch, `side`, features]
Value as_matrices(const AttentionRegion& region, const Labelled& operand, AttentionDim side);

class KernelBody {
 public:
  // Without the largest logits, it finds them and has them and the sums as its first results.
  KernelBody(const AttentionRegion& region, const MatrixFormat& format, Value maxima = {});

  // Adds the result [batch, features, `kept`], or with the last two swapped.
  void add_product(const Instruction& weights, AttentionDim kept, const Labelled& values,
                   bool has_features_last = false);
  // `hints` are as in hlo/attention_fusion.h.
  Value finish(const Values& hints);

 private:
  Value member(const Instruction& instruction);
  Value compute(const Instruction& instruction);
  Value outsider(const Labelled& array, bool is_inverted);
  Value in_place(Labelled matrices);
  Value stored(Labelled matrices, AttentionDim side);
  Value spread(Value for_queries) const;

  const AttentionRegion& region_;
  MatrixFormat format_;
  Outline outline_;
  std::unordered_map<const Instruction*, Value> members_;
  Value maxima_;
  Values results_;
};

}  // namespace jaxe::passes
