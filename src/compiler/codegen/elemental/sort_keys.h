// Recognises comparators that only compare a key, which can be sorted without comparisons.
#pragma once

#include <optional>

#include "compiler/codegen/elemental/elemental.h"

namespace jaxe::codegen {

class SortKeys {
 public:
  // Nothing unless the comparator is key(left) < key(right), or >, in a total order.
  static std::optional<SortKeys> of(const hlo::Computation& comparator);

  DType dtype() const;
  // All keys agree in the bits above these.
  int varying_bits() const;
  // An unsigned integer that rises in sorted order, from one element of each operand of the sort.
  Value key(const Numbers& elements) const;

 private:
  explicit SortKeys(const hlo::Computation& comparator) : comparator_(&comparator) {}

  const hlo::Computation* comparator_;
};

}  // namespace jaxe::codegen
