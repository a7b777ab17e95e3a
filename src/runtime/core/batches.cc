#include "runtime/core/batches.h"

#include <algorithm>

namespace jaxe::runtime {
namespace {

constexpr double kMinLoad = 1.0 / 256;
constexpr double kFlopsPerByte = 16;
constexpr double kFlopsPerWorkItem = 1 << 22;

}  // namespace

Batch leading_batch(std::span<const program::Thunk> thunks, const Target& target) {
  const double full = kFlopsPerWorkItem * static_cast<double>(target.resident_work_items);
  size_t count = 0;
  double load = 0;
  for (; count < thunks.size() && load < 1; ++count) {
    const auto* kernel = std::get_if<program::KernelThunk>(&thunks[count].action);
    const auto* copy = std::get_if<program::CopyThunk>(&thunks[count].action);
    if (!kernel && !copy) break;
    const auto flops = static_cast<double>(kernel ? kernel->flops : 0);
    const auto bytes = static_cast<double>(kernel ? kernel->bytes_accessed : 2 * copy->source.size);
    load += std::max(kMinLoad, (flops + kFlopsPerByte * bytes) / full);
  }
  return {thunks.first(count), load};
}

}  // namespace jaxe::runtime
