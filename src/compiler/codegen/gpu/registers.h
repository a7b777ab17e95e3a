// The words that one work-item of a kernel on tiles can keep in registers.
#pragma once

#include "base/target.h"

namespace jaxe::codegen::gpu {

// Less those for the compiler's own values.
constexpr int64_t kUsualRegisters = 128 - 20;
constexpr int64_t kLargeRegisters = 256 - 20;
constexpr int64_t kRegistersOfOtherVendors = 168;

inline int64_t register_budget(Features used, const Target& target) {
  return used.has(Feature::kLargeRegisters) ? kLargeRegisters
         : target.sub_group_sizes.empty()   ? kRegistersOfOtherVendors
                                            : kUsualRegisters;
}

}  // namespace jaxe::codegen::gpu
