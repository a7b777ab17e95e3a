// Whether the memory plan of a loop keeps the independence that its trips have as values.
#pragma once

#include "compiler/buffers/memory_plan.h"

namespace jaxe::compiler {

// Where the counter, the predicate and the arena start in a share of the loop's scratch memory.
constexpr int64_t kPredicateInShare = program::kAlignment;
constexpr int64_t kArenaInShare = 2 * program::kAlignment;

// Into how many shares of that size the loop's scratch memory is cut. Zero if the loop must run in
// order, as it does when a trip writes more of the state than its own windows.
int64_t count_shares(const Step& loop, int64_t share_bytes, const Backend& backend);

}  // namespace jaxe::compiler
