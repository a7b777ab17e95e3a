#include "runtime/ffi/builtin_handlers.h"

#include <atomic>
#include <cstring>
#include <random>

#include "jaxe/sycl_package.h"
#include "program/program.h"
#include "program/routines.h"
#include "runtime/core/feed.h"
#include "runtime/ffi/invocation.h"
#include "runtime/routines/handlers.h"
#include "runtime/sycl/routine.h"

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

// The arrays of an item lie one after the other.
template <bool kIsInfeed>
void use_feed(CallFrame& frame) {
  const CallSite& site = frame.invocation->site();
  const std::vector<program::Attribute>& attributes = site.thunk.attributes.entries;
  int64_t id = 0;
  if (attributes.size() != 1 || attributes[0].bytes.size() != sizeof id) {
    invalid(site.thunk.target, " takes one attribute, the number of its feed");
  }
  std::memcpy(&id, attributes[0].bytes.data(), sizeof id);
  const std::vector<program::Buffer>& arrays = kIsInfeed ? site.thunk.results : site.thunk.operands;
  std::vector<std::span<char>> parts;
  for (size_t index = 0; index < arrays.size(); ++index) {
    void* data = (kIsInfeed ? frame.results : frame.operands).buffers[index]->data;
    parts.emplace_back(static_cast<char*>(data), arrays[index].shape.byte_size());
  }
  Feed::find(id)->move_for_program(site.device, !kIsInfeed, parts);
}

}  // namespace

std::map<std::string, Bundle> builtin_targets() {
  constexpr uint32_t kPlainBytes = kNeedsHostMemory | kTakesUnpackedElements;
  return {{"jaxe.infeed", {.execute = handler<use_feed<true>, kPlainBytes>}},
          {"jaxe.outfeed", {.execute = handler<use_feed<false>, kPlainBytes>}},
          {std::string(program::kFreshSeedTarget),
           {.execute = handler<write_fresh_seed, kNeedsHostMemory>}},
          {std::string(program::kFftTarget), routines::fft_handlers()},
          {std::string(program::kEighTarget), routines::eigh_handlers()},
          {sycl_package::kTarget, sycl::routine_handlers()},
          {"dce_sink", {.execute = handler<do_nothing, kTakesUnpackedElements>}}};
}

}  // namespace jaxe::runtime::ffi
