// The ways in which an op can be computed a slice at a time.
#pragma once

#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::passes {

constexpr int64_t kWhole = -1;

// A slice of the result along `dim` is the same op on that slice of each operand, along the
// operand's own dimension. If `dim` is kWhole, the result is the sum over all slices.
struct Split {
  int64_t dim = kWhole;
  Dims operand_dims;  // kWhole for those that are not sliced
};

std::vector<Split> splits_of(const hlo::Instruction& instruction);

}  // namespace jaxe::passes
