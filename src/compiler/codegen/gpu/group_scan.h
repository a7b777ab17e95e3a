// A scan of one value from each of some neighbouring work-items, through local memory.
#pragma once

#include "compiler/tile/reduce.h"

namespace jaxe::codegen::gpu {

struct GroupScan {
  kernel::Numbers before;  // of the work-items before this one; unspecified for the first
  kernel::Numbers total;
};

// Each `size` work-items, a power of two, scan by themselves. `extend` need not be commutative.
GroupScan scan_work_items(kernel::Numbers own, int64_t size, const tile::Combiner& extend);

}  // namespace jaxe::codegen::gpu
