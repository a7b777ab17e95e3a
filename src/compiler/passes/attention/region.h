// Finds, around the exponential of a softmax, all the arrays that have an element for each pair of
// a query and a key, and what is made of them. That takes in the gradient, if it is there.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "compiler/hlo/attention_fusion.h"
#include "compiler/passes/attention/axes.h"

namespace jaxe::passes {

using hlo::AttentionDim;

struct AttentionRegion {
  // A sum over the queries or the keys.
  struct Sink {
    Labelled result;
    Instruction* weights = nullptr;
    AttentionDim kept = hlo::kQueryDim;
    std::optional<Labelled> values;  // if it is a dot
  };

  Dims sizes;
  AxisGroups axes;                  // by AttentionDim
  std::map<int, Labelled> members;  // by id
  // The operands of those that are dots: the queries', and the keys'.
  std::map<int, std::array<Labelled, 2>> scores;
  Instruction* logits = nullptr;
  Instruction* exponential = nullptr;  // of the logits less their maximum
  Labelled maximum;
  std::vector<Sink> sinks;

  bool has(const Instruction& instruction) const { return members.contains(instruction.id()); }
  int64_t extent(AttentionDim dim) const { return product(pick(sizes, axes[dim])); }
  // An operand of an elementwise member.
  Labelled operand(const Instruction& member, size_t number) const;
  // The axes that a dot's operand or result has beyond the region's.
  Dims features(const Labelled& matrices) const;
  bool varies_along(const Labelled& array, AttentionDim dim) const;
};

// Nothing if any such array is needed whole.
std::optional<AttentionRegion> find_attention(Instruction& exponential);

}  // namespace jaxe::passes
