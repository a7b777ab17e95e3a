// Computing symbolic indices, and conditions on them, inside a kernel.
#pragma once

#include <vector>

#include "compiler/kernel/builder.h"

namespace jaxe::kernel {

// s32 where that holds the range, else s64.
DType index_type(Range range);

// A vector if the index differs between lanes.
Value evaluate(Builder& builder, const Index& index);

// How a resolved index differs between the lanes of a vector.
struct LanePattern {
  int lanes = 1;
  // If the lanes are at fixed distances: lane i is at first + offsets[i]. Else no offsets.
  Index first;
  std::vector<int64_t> offsets;

  bool is_contiguous() const;
};
LanePattern lane_pattern(Builder& builder, const Index& index);

struct Condition {
  Value holds;     // for each lane; a scalar where the lanes are known to agree
  Value may_hold;  // a scalar that is false only if it holds in no lane
};
Condition within(Builder& builder, const Index& index, Range range);

Index min(Builder& builder, const Index& a, const Index& b);
// Where it is used, the one that the scalar condition picks lies in `range`.
Index select(Value condition, const Index& if_true, const Index& if_false, Range range);
// The same value, which the caller knows to lie in `range` wherever it is used.
Index narrow(Builder& builder, const Index& index, Range range);

}  // namespace jaxe::kernel
