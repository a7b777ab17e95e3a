// A fusion as a nest of loops in which every access moves by a fixed stride along each loop.
#pragma once

#include <optional>
#include <vector>

#include "compiler/hlo/module.h"

namespace jaxe::codegen {

struct StridedForm {
  // A position in a parameter, which `leaf` is or slices, or the value of an iota.
  struct Access {
    const hlo::Instruction* leaf;
    int64_t offset = 0;
    Dims strides;  // for each loop
  };

  // The loops over the result, in row-major order, and then those over the reduction's reduced
  // elements. There is at least one of the first kind, and with a reduction of the second.
  Dims extents;
  size_t result_rank = 0;
  const hlo::Instruction* reduction = nullptr;
  std::vector<Access> accesses;
};

// Nothing if there are several reductions, or an index is not linear, or a value is needed at two.
std::optional<StridedForm> strided_form(const hlo::Computation& fused);

}  // namespace jaxe::codegen
