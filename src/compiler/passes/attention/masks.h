// Finds the mask of an attention, and from it what each query or key can skip.
#pragma once

#include <limits>
#include <vector>

#include "compiler/passes/attention/region.h"

namespace jaxe::passes {

struct Mask {
  // A predicate that must be `wanted`, or a bias that must not be hugely negative.
  struct Condition {
    Labelled source;
    bool wanted = true;

    bool operator==(const Condition&) const = default;
  };

  std::vector<Condition> conditions;
  // Where one of them fails, the weight is zero for a query whose largest logit is above this.
  double threshold = -std::numeric_limits<double>::infinity();
};

Mask find_mask(const AttentionRegion& region);

// Layers that have one mask share these.
class UnmaskedRanges {
 public:
  struct Range {
    Value first;
    Value end;
  };

  // [batch, `side`]: the positions on the other side between which all that is unmasked lies.
  Range of(const AttentionRegion& region, const Mask& mask, AttentionDim side);

 private:
  struct Entry {
    std::vector<Mask::Condition> conditions;
    AxisGroups axes;
    Range range;
  };

  std::vector<Entry> entries_;
};

}  // namespace jaxe::passes
