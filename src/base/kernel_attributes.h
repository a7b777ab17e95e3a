// What a kernel asks of its build and of its launches.
#pragma once

#include <cstdint>

#include "base/features.h"

namespace jaxe {

struct KernelAttributes {
  int64_t group_size = 1;
  int sub_group_size = 0;  // 0 for any
  int64_t local_bytes = 0;
  Features features;         // the register mode among them
  double relative_peak = 1;  // of the instruction that its matmuls use, over float32's
};

}  // namespace jaxe
