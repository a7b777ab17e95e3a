#include "runtime/ffi/builtin_handlers.h"

#include <atomic>
#include <cstring>
#include <random>

#include "program/program.h"

namespace jaxe::runtime::ffi {
namespace {

void write_fresh_seed(CallFrame& frame) {
  static const uint64_t process_seed =
      uint64_t{std::random_device()()} << 32 | std::random_device()();
  static std::atomic<uint64_t> count;
  const uint64_t seed[] = {process_seed, count++};
  const BufferView* result = frame.results.size == 1 ? frame.results.buffers[0] : nullptr;
  if (!result || result->dtype != static_cast<int>(DType::kU64) || result->rank != 1 ||
      result->dims[0] != std::ssize(seed)) {
    invalid(program::kFreshSeedTarget, " returns one u64[2]");
  }
  std::memcpy(result->data, seed, sizeof seed);
}

// The call exists only to keep its operand from being removed.
void do_nothing(CallFrame& /*frame*/) {}

}  // namespace

std::map<std::string, Bundle> builtin_targets() {
  return {{std::string(program::kFreshSeedTarget),
           {.execute = handler<write_fresh_seed, kNeedsHostMemory>}},
          {"dce_sink", {.execute = handler<do_nothing, kTakesUnpackedElements>}}};
}

}  // namespace jaxe::runtime::ffi
