// The choices that make a CPU reduction: what its lanes hold, and which results advance together.
#pragma once

#include <optional>
#include <vector>

#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/sliding_window.h"
#include "compiler/codegen/elemental/reduction.h"

namespace jaxe::codegen::cpu {

// In reduced elements.
constexpr int64_t kLongRow = 512;

struct ReductionConfig {
  enum class Lanes : uint8_t { kResults, kReducedElements };

  Lanes lanes = Lanes::kResults;  // what the lanes of a vector hold
  Vectorization vectorization;    // of those
  // How many neighbours of the other kind one iteration takes. It divides their row.
  int64_t rows_at_once = 1;
  // So many vectors of results advance together. With 0, each is finished before the next begins.
  int64_t longest_strip = 0;
  // So many neighbours in a dimension before the vectors are taken with each.
  int64_t neighbours = 1;
  std::optional<SlidingWindow> sliding;  // along those
  // Where the lanes hold reduced elements, so many neighbouring results are gathered into a vector
  // for the ops after the reduction.
  int epilogue_lanes = 1;
  // In that case too, each row can have so many results of a short last dimension, as a matrix that
  // multiplies a few vectors does. The rows then lie along the dimension before.
  int64_t results_in_row = 1;

  int64_t dim_of_neighbours(Dims dims) const;  // or -1
};

std::vector<ReductionConfig> reduction_candidates(const FusionContext& context,
                                                  const Reduction& reduction);
// They differ in how many results advance together, which leaves the order of each sum.
std::vector<ReductionConfig> variants_of(const ReductionConfig& config, const Dims& dims);

// The results' dimensions, without the one that lies within a row.
Dims dims_of_rows(Dims dims, int64_t results_in_row);
// A short reduction in each reduced element, such as that of a word of packed weights, or null.
const hlo::Instruction* inner_reduction(const FusionContext& context);

}  // namespace jaxe::codegen::cpu
