#include "runtime/core/parallel_loop.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/core/event.h"

namespace jaxe::runtime {
namespace {

// Enough to even out trips of different lengths. Neighbouring trips often read the same blocks.
constexpr int64_t kPiecesPerThread = 16;

class Trips {
 public:
  Trips(const program::WhileThunk& loop, const ParallelRun& run, int64_t share)
      : loop_(loop),
        run_(run),
        shift_(share * loop.shares->first.size),
        interruption_(run.interruption) {}

  // Returns false if the loop ends before that trip.
  bool run_trip(int64_t number) {
    if (number >= loop_.trip_count.value_or(INT32_MAX)) return false;
    const auto counter = static_cast<int32_t>(number);
    std::memcpy(address(loop_.shares->first), &counter, sizeof counter);
    return try_trip(loop_);
  }

 private:
  char* address(const program::Slice& slice) const {
    return run_.slots[slice.slot] + slice.offset + (loop_.shares->holds(slice) ? shift_ : 0);
  }

  int32_t read(const program::Slice& slice) const {
    int32_t value = 0;
    std::memcpy(&value, address(slice), slice.size);
    return value;
  }

  bool try_trip(const program::WhileThunk& loop) {
    interruption_.check();
    run(loop.condition);
    if (!loop.trip_count && read(loop.predicate) == 0) return false;
    run(loop.body);
    return true;
  }

  void run(const program::Sequence& thunks) {
    for (const program::Thunk& thunk : thunks)
      std::visit([this](const auto& action) { this->run(action); }, thunk.action);
  }

  void run(const program::KernelThunk& launch) {
    arguments_.clear();
    for (const program::Slice& slice : launch.arguments) arguments_.push_back(address(slice));
    run_.queue.launch(*run_.kernels[launch.kernel], arguments_, launch.group_count, 1);
  }

  void run(const program::CopyThunk& copy) {
    std::memmove(address(copy.destination), address(copy.source), copy.source.size);
  }

  void run(const program::WhileThunk& loop) {
    for (int64_t left = loop.trip_count.value_or(INT64_MAX); left > 0 && try_trip(loop);) --left;
  }

  void run(const program::ConditionalThunk& conditional) {
    run(conditional.branch_for(read(conditional.selector)));
  }

  void run(const program::AssertThunk& assertion) {
    if (read(assertion.failed) != 0) internal(assertion.message);
  }

  template <typename Action>
  void run(const Action& /*action*/) {
    internal("a parallel loop holds a thunk that needs the host");
  }

  const program::WhileThunk& loop_;
  const ParallelRun& run_;
  const int64_t shift_;
  Interruption interruption_;
  std::vector<void*> arguments_;
};

}  // namespace

void run_in_parallel(const program::WhileThunk& loop, const ParallelRun& run) {
  const int64_t threads = loop.shares->count - 1;
  const int64_t piece =
      std::max<int64_t>(loop.trip_count.value_or(0) / (threads * kPiecesPerThread), 1);
  std::atomic<int64_t> next = 0;
  std::vector<Outcome> failures(threads);
  run.queue.finish();
  run.queue.run_on_host(threads, [&](int64_t thread) {
    failures[thread] = outcome_of([&] {
      for (Trips trips(loop, run, thread + 1);;) {
        const int64_t first = next.fetch_add(piece, std::memory_order_relaxed);
        for (int64_t number = first; number < first + piece; ++number) {
          if (!trips.run_trip(number)) return;
        }
      }
    });
  });
  for (const Outcome& failure : failures) {
    if (failure) throw Error(*failure);
  }
}

}  // namespace jaxe::runtime
