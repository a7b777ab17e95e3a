// Runs of kernels and copies, which a GPU's queue takes as a whole and may replay.
//
// The system resets a GPU that has many seconds of work queued, so each command has an estimated
// load. A load of 1 is a few hundred small commands, or a fraction of a second of large ones.
#pragma once

#include <span>

#include "base/target.h"
#include "program/program.h"

namespace jaxe::runtime {

struct Batch {
  std::span<const program::Thunk> thunks;
  double load = 0;
};

// The kernels and copies at the start of `thunks`, up to the one that brings the load to 1.
Batch leading_batch(std::span<const program::Thunk> thunks, const Target& target);

}  // namespace jaxe::runtime
