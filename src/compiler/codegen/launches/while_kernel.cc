#include "compiler/codegen/launches/while_kernel.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/launches/wrapper.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/memory.h"

namespace jaxe::codegen {
namespace {

using kernel::Index;
using kernel::Value;
using program::ConditionalThunk;
using program::CopyThunk;
using program::KernelThunk;
using program::Sequence;
using program::Slice;
using program::Thunk;
using program::WhileThunk;

constexpr int64_t kLargestCopyBytes = 16 << 10;
// The time to build a kernel grows faster than its size.
constexpr int64_t kMaxCalls = 100;
// Longer functions hide the cost of their launches.
constexpr double kMaxCyclesPerCall = 500;

// A launch makes no more calls than this, so that it ends long before a GPU's watchdog fires, and
// the host can interrupt an endless loop. A long function counts as several.
constexpr int64_t kMaxCallsInLaunch = 1 << 19;

// A function that runs a loop's thunks, and the launch that runs it.
class WhileKernel {
 public:
  WhileKernel(KernelModule& module, const Target& target)
      : module_(module), target_(target), builder_(target) {}

  // Up to `trips` iterations of the loop.
  void add_trips(const WhileThunk& loop, int64_t trips, int64_t repeats = 1) {
    if (!require(trips <= kMaxCallsInLaunch / repeats)) return;
    repeats *= std::max<int64_t>(trips, 1);
    if (loop.trip_count)
      return builder_.loop(trips, [&](const Index&) { add_all(loop.body, repeats); });
    const kernel::Variable left(integer(trips), 1);
    const int64_t flops_before = launch_.flops;
    builder_.forever(trips, [&] {
      builder_.leave_loop_if(left.get() == 0);
      left.set(left.get() - 1);
      add_all(loop.condition, repeats);
      builder_.leave_loop_if(decide_on(loop.predicate) == 0);
      add_all(loop.body, repeats);
    });
    // It may stop at any trip, and the work that is reported must be sure.
    launch_.flops = flops_before + (launch_.flops - flops_before) / std::max<int64_t>(trips, 1);
  }

  int64_t calls_made() const { return calls_made_; }

  bool pays() const {
    const bool is_tiny =
        is_gpu(target_) || cycles_ <= kMaxCyclesPerCall * static_cast<double>(calls_);
    return is_possible_ && calls_ > 0 && calls_made_ <= kMaxCallsInLaunch && is_tiny &&
           std::ssize(launch_.arguments) <= max_arguments(target_);
  }

  KernelThunk finish() {
    if (!is_possible_) internal("a loop no longer fits in a kernel");
    // What a trip touches again is still in the cache.
    for (const auto& [place, bytes] : touched_) launch_.bytes_accessed += bytes;
    kernel::Function function = builder_.finish();
    function.cycles = static_cast<double>(calls_made_) * kMaxCyclesPerCall;
    launch_.kernel = module_.add(function, callees_);
    return launch_;
  }

 private:
  // If this fails, some thunk must be launched by the host.
  bool require(bool condition) { return is_possible_ &= condition; }

  Value integer(int64_t number) { return builder_.integer(DType::kS32, number); }

  // A slot is one argument, which grows to cover the slices that are used.
  kernel::Buffer buffer_of(const Slice& slice) {
    std::vector<Slice>& slots = launch_.arguments;
    const size_t number = std::ranges::find(slots, slice.slot, &Slice::slot) - slots.begin();
    if (number == slots.size()) {
      slots.push_back({slice.slot, 0, 0});
      buffers_.push_back(builder_.parameter(DType::kS8, INT64_MAX));
    }
    slots[number].size = std::max(slots[number].size, slice.offset + slice.size);
    return buffers_[number];
  }

  Value pointer(const Slice& slice) { return address(builder_, buffer_of(slice), slice.offset); }

  void add_all(const Sequence& thunks, int64_t repeats) {
    for (auto thunk = thunks.begin(); is_possible_ && thunk != thunks.end(); ++thunk) {
      if (const auto* launch = std::get_if<KernelThunk>(&thunk->action)) {
        add_call(*launch, repeats);
      } else if (const auto* copy = std::get_if<CopyThunk>(&thunk->action)) {
        add_copy(*copy);
      } else if (const auto* conditional = std::get_if<ConditionalThunk>(&thunk->action)) {
        add_conditional(*conditional, repeats);
      } else if (const auto* loop = std::get_if<WhileThunk>(&thunk->action);
                 require(loop != nullptr && loop->trip_count)) {
        add_trips(*loop, *loop->trip_count, repeats);
      }
    }
  }

  void synchronize() {
    if (is_gpu(target_)) builder_.barrier(kernel::Fence::kAll);
  }

  // A pred or an s32. All work-items read it before any can overwrite it.
  Value decide_on(const Slice& slice) {
    const Value value = load_as(builder_, buffer_of(slice), slice.offset,
                                {slice.size == 1 ? DType::kS8 : DType::kS32});
    synchronize();
    return convert(value, DType::kS32);
  }

  void add_call(const KernelThunk& launch, int64_t repeats) {
    const KernelModule::Function& callee = module_.at(launch.kernel);
    if (!require(fits_one_group(launch, module_) && callee.callees.empty() &&
                 ++calls_ <= kMaxCalls))
      return;
    std::vector<Value> pointers;
    for (const Slice& argument : launch.arguments) pointers.push_back(pointer(argument));
    require(call_in_one_group(builder_, module_, launch, pointers));
    if (std::ranges::count(callees_, launch.kernel) == 0) callees_.push_back(launch.kernel);
    launch_.flops += launch.flops * repeats;
    for (const Slice& argument : launch.arguments) {
      int64_t& bytes = touched_[{argument.slot, argument.offset}];
      bytes = std::max(bytes, std::min(argument.size, launch.bytes_accessed));
    }
    const double weight = std::clamp(callee.cycles / kMaxCyclesPerCall, 1.0, 1e9);
    calls_made_ += repeats * static_cast<int64_t>(weight);
    cycles_ += callee.cycles;
  }

  void add_copy(const CopyThunk& copy) {
    const int64_t size = copy.source.size;
    if (!require(size <= kLargestCopyBytes)) return;
    if (!is_gpu(target_)) {
      builder_.invoke("__builtin_memcpy",
                      {pointer(copy.destination), pointer(copy.source), integer(size)},
                      kernel::Scope::kWorkItem);
      return;
    }
    gpu::for_each_in_group(builder_, size, [&](const Index& byte) {
      const Value value = load(builder_, buffer_of(copy.source), byte + copy.source.offset);
      store(buffer_of(copy.destination), byte + copy.destination.offset, value);
    });
    synchronize();
  }

  void add_conditional(const ConditionalThunk& conditional, int64_t repeats) {
    Value chosen = decide_on(conditional.selector);
    if (conditional.selector.size == 1) chosen = convert(chosen == 0, DType::kS32);
    const size_t last = conditional.branches.size() - 1;
    for (size_t i = 0; i <= last; ++i) {
      builder_.when(i < last ? chosen == i : as_unsigned(chosen) >= i, 1,
                    [&] { add_all(conditional.branches[i], repeats); });
    }
  }

  KernelModule& module_;
  const Target& target_;
  kernel::Builder builder_;
  std::vector<kernel::Buffer> buffers_;  // for each of the launch's arguments
  std::vector<int32_t> callees_;
  KernelThunk launch_;
  std::map<std::pair<int32_t, int64_t>, int64_t> touched_;  // bytes, by slot and offset
  bool is_possible_ = true;
  int64_t calls_ = 0;  // in the source
  int64_t calls_made_ = 0;
  double cycles_ = 0;
};

// The host repeats a launch of `max_trips` for as long as the loop goes on.
void append_launches(const Thunk& thunk, int64_t max_trips, KernelModule& module,
                     const Target& target, Sequence& thunks) {
  const auto& loop = std::get<WhileThunk>(thunk.action);
  const auto launch = [&](int64_t trips) {
    WhileKernel kernel(module, target);
    kernel.add_trips(loop, trips);
    return Thunk{kernel.finish(), thunk.label, thunk.source};
  };
  if (!loop.trip_count || *loop.trip_count >= max_trips) {
    WhileThunk outer{loop.condition, loop.predicate, {launch(max_trips)}};
    if (loop.trip_count) outer.trip_count = *loop.trip_count / max_trips;
    thunks.push_back({std::move(outer), thunk.label, thunk.source});
  }
  if (loop.trip_count.value_or(0) % max_trips != 0)
    thunks.push_back(launch(*loop.trip_count % max_trips));
}

}  // namespace

bool append_while_kernel(const Thunk& loop, KernelModule& module, const Target& target,
                         Sequence& thunks) {
  WhileKernel one_trip(module, target);
  one_trip.add_trips(std::get<WhileThunk>(loop.action), 1);
  if (!one_trip.pays()) return false;
  append_launches(loop, kMaxCallsInLaunch / one_trip.calls_made(), module, target, thunks);
  return true;
}

}  // namespace jaxe::codegen
