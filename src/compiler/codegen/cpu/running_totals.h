// Accumulators for every step of a run, so that a reduction or scan down the columns of a matrix
// can still read it row by row.
#pragma once

#include <vector>

#include "compiler/codegen/cpu/walk.h"

namespace jaxe::codegen::cpu {

// So many vectors of totals stay in the first cache.
constexpr int64_t kLongestRunOfTotals = 256;

class RunningTotals {
 public:
  RunningTotals(Builder& builder, const Run& run, const Numbers& initial);

  Numbers get(const Step& step, size_t place) const;
  void set(const Step& step, size_t place, const Numbers& totals) const;

 private:
  Index position(const Step& step, size_t place) const;

  Builder& builder_;
  int64_t places_in_step_;
  int lanes_;
  std::vector<kernel::NumberVariables> registers_;  // for each place, if the run is one step
  std::vector<Array> arrays_;                       // otherwise
};

}  // namespace jaxe::codegen::cpu
