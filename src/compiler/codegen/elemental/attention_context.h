// Attention as both schedules compute it. The positions that a task owns lie across the lanes, of a
// vector or of a sub-group, so all sums over the streamed positions stay within a lane.
#pragma once

#include <span>

#include "compiler/codegen/fusion_context.h"
#include "compiler/fusion/attention.h"

namespace jaxe::codegen {

// Streamed positions, as 32-bit integers.
struct StreamedRange {
  Value first;
  Value end;
};

struct AttentionContext {
  Builder& builder;
  const Target& target;
  const fusion::Attention& attention;
  std::vector<Array> inputs;
  std::vector<Array> outputs;
  Scratch& scratch;
  Launch& launch;

  const Array& array_of(const fusion::Attention::Matrices& parameter) const {
    return inputs[parameter.source->attributes.index];
  }
  // Past the ends the value is unspecified.
  Number read(const fusion::Attention::Matrices& matrices, const Index& batch,
              const Index& position, const Index& feature) const;
  // If the matrices are only a view of an input: that input, and the element's position there.
  std::optional<Elemental::Source> source_of(const fusion::Attention::Matrices& matrices,
                                             const Index& batch, const Index& position,
                                             const Index& feature) const;
  // Takes the totals of the features from `first` on through a product's epilogue, and stores them.
  // `sum` is the softmax's, if there is one.
  void store(const fusion::Attention::Product& product, const Index& batch, const Index& first,
             const Index& owned, std::span<const Value> totals, Value sum) const;
  // The logits or some weights, given each of the scores there.
  Number evaluate(const hlo::Instruction& instruction, const Index& batch, const Index& owned,
                  const Index& streamed, std::span<const Value> scores) const;

  // Under a causal mask, neighbours in this order add up to the same work.
  Index alternate_ends(const Index& number, int64_t count) const;
  StreamedRange range_of(const Index& batch, const Index& owned) const;
  // Whether a query with this largest logit gives no weight to what is outside its range.
  Value can_skip(Value maximum) const;
  // Streams through `likely`, and then through the rest of `length` unless `can_stop` says so.
  void stream(const StreamedRange& likely, int64_t length, const std::function<Value()>& can_stop,
              const std::function<void(const Index& first, const Index& end)>& body) const;
};

// The online softmax of some queries.
class RunningSoftmax {
 public:
  // Takes in the largest of some new logits.
  RunningSoftmax(Value old_maximum, Value largest_logit);

  Value maximum() const { return maximum_; }
  // For the sums so far.
  Value correction() const { return weight(old_maximum_); }
  Value weight(Value logit) const;

  // A softmax of nothing but minus infinity is NaN.
  static Value final_sum(Value maximum, Value sum);

 private:
  Value old_maximum_;
  Value maximum_;
};

Value minus_infinity(Builder& builder);

}  // namespace jaxe::codegen
