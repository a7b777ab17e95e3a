// Runs a parallel loop on the CPU: each thread takes whole trips, in a share of its own.
#pragma once

#include <span>

#include "program/program.h"
#include "runtime/core/interrupt.h"
#include "runtime/core/kernel_cache.h"
#include "runtime/driver/driver.h"

namespace jaxe::runtime {

struct ParallelRun {
  driver::Queue& queue;
  const Kernels& kernels;  // which all run on the calling thread
  std::span<char* const> slots;
  const Interruption& interruption;
};

void run_in_parallel(const program::WhileThunk& loop, const ParallelRun& run);

}  // namespace jaxe::runtime
