// Questions about a program as a whole.
#pragma once

#include <functional>

#include "program/program.h"

namespace jaxe::program {

// Visits nested thunks too, each once.
void for_each_thunk(const Sequence& thunks, const std::function<void(const Thunk&)>& visit);

// Raises an internal error unless all that the program names exists, and every slice is inside its
// slot.
void verify(const Program& program);

// The most that one device receives, from itself too.
int64_t received_bytes(const ExchangeThunk& exchange);

struct MemoryUse {
  int64_t arguments = 0;
  int64_t outputs = 0;
  int64_t aliased = 0;  // counted in both of the above
  int64_t temporaries = 0;
  int64_t host_temporaries = 0;
  int64_t code = 0;  // kernel sources and constants
};

MemoryUse memory_use(const Program& program);

// As XLA counts it: each loop body once, and every branch.
struct Cost {
  int64_t flops = 0;
  int64_t bytes_accessed = 0;
};

Cost cost(const Program& program);

}  // namespace jaxe::program
