// How much a fusion computes and moves, for profiles and cost analysis.
#pragma once

#include "compiler/hlo/module.h"

namespace jaxe::codegen {

struct Work {
  int64_t flops = 0;
  int64_t bytes = 0;  // of its operands and results, each element once at most
};

Work work_of(const hlo::Instruction& fusion);

}  // namespace jaxe::codegen
