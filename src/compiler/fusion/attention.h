// What an emitter needs to know about an attention fusion (see hlo/attention_fusion.h). A task owns
// some positions on the side by which the results are, and streams through the other side.
#pragma once

#include <optional>
#include <vector>

#include "base/target.h"
#include "compiler/hlo/attention_fusion.h"

namespace jaxe::fusion {

struct Attention {
  struct Matrices {
    const hlo::Instruction* source = nullptr;  // a parameter, or what is computed from some
    int64_t positions = 0;                     // with their padding
    int64_t features = 0;
    bool is_transposed = false;  // [batch, features, positions]
  };

  struct Scores {
    const hlo::Instruction* dot;
    Matrices owned;
    Matrices streamed;
  };

  struct Product {
    size_t result;
    const hlo::Instruction* weights;
    Matrices values;
    const hlo::Instruction* dot;  // the result, unless there is an epilogue
  };

  const hlo::Computation* computation = nullptr;
  hlo::AttentionDim owned_dim = hlo::kQueryDim;
  int64_t batches = 0;
  int64_t owned = 0;
  int64_t streamed = 0;
  DType dtype = DType::kF32;  // of all matrices
  std::vector<Scores> scores;
  std::vector<Product> products;        // [batch, features, owned]
  std::vector<Product> cross_products;  // [batch, streamed, features]
  bool reads_only_parameters = true;    // as matrices
  // With a softmax, every product's weights are its exponentials.
  const hlo::Instruction* logits = nullptr;
  const hlo::Instruction* exponential = nullptr;
  const hlo::Instruction* sums = nullptr;
  // The numbers of these parameters.
  std::optional<size_t> ranges;
  std::optional<size_t> threshold;

  bool is_decoding() const { return logits && owned <= hlo::kMaxDecodingQueries; }
};

// Nothing if the computation has another form.
std::optional<Attention> analyze_attention(const hlo::Computation& computation);
bool suits(const Attention& attention, const Target& target);

}  // namespace jaxe::fusion
