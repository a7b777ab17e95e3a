// A cumulative reduction as both schedules see it: independent lines, each taken in steps from its
// start, which for a reverse scan is its last element.
#pragma once

#include "compiler/codegen/elemental/reduction.h"
#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen {

class ScanLines {
 public:
  explicit ScanLines(const FusionContext& context);

  int64_t dim() const { return scan_.dim; }
  int64_t length() const { return context_.box.dims[scan_.dim]; }
  // The fusion's box, with one index for each line.
  const Box& lines() const { return lines_; }
  Indices index_at(Indices line, const Index& step) const;

  Numbers initial() const { return reduction_.initial(); }
  // What changes nothing. A window is padded with its initial value, so that must be such.
  Numbers identity() const {
    return reduction_.may_reorder() ? reduction_.lane_initial() : initial();
  }
  Numbers inputs_at(const Indices& index) const;
  // Takes in what follows in the order of the steps.
  Numbers extend(const Numbers& total, const Numbers& next) const;

  // What goes from step to step: the total, and for a long sum of floats what it has lost by
  // rounding.
  Numbers first_carry() const { return carry_of(initial()); }
  Numbers carry_of(Numbers total) const;
  Numbers advance(const Numbers& carry, const Numbers& next) const;
  Numbers total_of(const Numbers& carry) const;

 private:
  const FusionContext& context_;
  Reduction reduction_;
  fusion::Scan scan_;
  Box lines_;
  bool compensates_;
};

}  // namespace jaxe::codegen
