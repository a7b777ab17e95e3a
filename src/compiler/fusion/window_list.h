// A scatter's updates as one list of windows, each with a number for its destination.
#pragma once

#include "compiler/hlo/builder.h"

namespace jaxe::fusion {

// The dimensions of the updates that list their windows.
Dims listing_dims(const hlo::Instruction& scatter);

// The operand's dimensions along which the windows' places differ.
Dims indexed_dims(const hlo::Instruction& scatter);

struct WindowList {
  static WindowList of(const hlo::Instruction& scatter);

  int64_t count() const { return keys.size(0); }
  // By key, and otherwise in their order. The dropped ones come last.
  WindowList sorted(const hlo::Instruction& scatter) const;
  // What `scatter`, from which this list stems, makes of `arrays` with these windows. `promises`
  // gives the flags for the keys.
  hlo::Value apply(const hlo::Instruction& scatter, const hlo::Values& arrays,
                   hlo::IndexingDims promises) const;

  hlo::Value keys;   // -1 for a window that is dropped
  hlo::Values rows;  // for each array, its windows along the first dimension
};

}  // namespace jaxe::fusion
