// The arithmetic of a reduce, reduce-window, dot or convolution, apart from the order of its
// reduced elements.
#pragma once

#include <optional>

#include "compiler/codegen/elemental/elemental.h"
#include "compiler/fusion/contraction.h"

namespace jaxe::codegen {

class Reduction {
 public:
  Reduction(Elemental& values, const hlo::Instruction& instruction);

  const Dims& reduced_dims() const { return reduced_dims_; }
  Numbers initial() const;
  Numbers accumulate(const Numbers& total, const Indices& at, const Indices& reduced_index) const;
  Numbers combine(const Numbers& earlier, const Numbers& later) const;
  Numbers result(const Numbers& total) const;
  // The whole reduction for each of these elements, with no loop. They take turns, because a core
  // looks too short a way ahead to overlap whole chains of additions.
  std::vector<Numbers> unrolled(const std::vector<Indices>& elements) const;

  // Whether lanes or work-items may take turns at the reduced elements. They then start from
  // lane_initial(), merge() joins the totals of any two, and merge_lanes() completes the last.
  bool may_reorder() const { return simple_ || position_input_; }
  Numbers lane_initial() const;
  Numbers merge(const Numbers& a, const Numbers& b) const;
  Numbers merge_halves(Numbers totals) const;  // until one lane is left
  Numbers merge_lanes(const Numbers& totals) const;

  // The rounding errors of a long sum can all lean one way. So its terms are summed in blocks, each
  // from lane_initial(), and then the blocks are.
  static constexpr int64_t kTermsInBlock = 32;
  bool sums_floats() const;
  bool sums_in_blocks(int64_t terms) const { return sums_floats() && terms > 2 * kTermsInBlock; }
  // One loop for each count. If the sum is in blocks, `after_block` follows each.
  void for_each_step(const Dims& counts, int64_t terms_in_step,
                     const std::function<void(const Indices&)>& step,
                     const Builder::Body& after_block) const;

 private:
  Elemental& values_;
  const hlo::Instruction& instruction_;
  Dims reduced_dims_;
  std::optional<fusion::Contraction> contraction_;
  std::optional<hlo::Opcode> simple_;
  std::optional<size_t> position_input_;
};

// The type in which a dot or convolution multiplies and sums.
DType accumulator_type(const hlo::Instruction& contraction);

}  // namespace jaxe::codegen
