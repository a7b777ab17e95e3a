// Accumulators for every iteration of a strip, so that a reduction or scan down the columns of a
// matrix can still read it row by row.
#pragma once

#include <vector>

#include "compiler/codegen/cpu/loop_nest.h"

namespace jaxe::codegen::cpu {

// So many vectors of totals stay in the first cache.
constexpr int64_t kLongestStripOfTotals = 256;

class RunningTotals {
 public:
  RunningTotals(Builder& builder, const Strip& strip, const Numbers& initial);

  Numbers get(const Iteration& iteration, size_t index) const;
  void set(const Iteration& iteration, size_t index, const Numbers& totals) const;

 private:
  Index position(const Iteration& iteration, size_t index) const;

  Builder& builder_;
  int64_t indices_in_iteration_;
  int lanes_;
  std::vector<kernel::NumberVariables> registers_;  // for each index, if the strip is one iteration
  std::vector<Array> arrays_;                       // otherwise
};

}  // namespace jaxe::codegen::cpu
