#include "compiler/codegen/launches/thunk_function.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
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
using program::WhileThunk;

constexpr int64_t kLargestPlainCopyBytes = 16 << 10;
// The time to build a kernel grows faster than its size.
constexpr int64_t kMaxCalls = 100;
// For the estimates, of a loop whose length depends on data.
constexpr int64_t kUsualTrips = 8;

}  // namespace

void ThunkFunction::move_to_share(const program::Shares& shares, const Index& number) {
  shares_ = shares;
  share_ = number;
  buffer_of({shares.first.slot, shares.first.offset, shares.first.size * shares.count});
}

void ThunkFunction::add_trips(const WhileThunk& loop, int64_t trips, int64_t repeats) {
  if (!require(allowed_ == Calls::kAny || trips <= kMaxCallsInLaunch / repeats)) return;
  repeats *= std::max<int64_t>(trips, 1);
  if (loop.trip_count)
    return builder_.loop(trips, [&](const Index&) { add_all(loop.body, repeats); });
  const kernel::Variable left(integer(trips), 1);
  const int64_t flops_before = launch_.flops;
  builder_.forever(trips, [&] {
    if (allowed_ == Calls::kTiny) {
      builder_.leave_loop_if(left.get() == 0);
      left.set(left.get() - 1);
    }
    add_all(loop.condition, repeats);
    builder_.leave_loop_if(decide_on(loop.predicate) == 0);
    add_all(loop.body, repeats);
  });
  // It may stop at any trip, and the work that is reported must be sure.
  launch_.flops = flops_before + (launch_.flops - flops_before) / std::max<int64_t>(trips, 1);
}

bool ThunkFunction::is_possible() const {
  return is_possible_ && calls_ > 0 &&
         std::ssize(launch_.arguments) <= max_arguments(context_.target);
}

KernelThunk ThunkFunction::finish() {
  if (!is_possible_) internal("a loop no longer fits in a kernel");
  // What a trip touches again is still in the cache.
  for (const auto& [place, bytes] : touched_) launch_.bytes_accessed += bytes;
  kernel::Function function = builder_.finish();
  function.cycles = static_cast<double>(calls_made_) * kMaxTinyCycles;
  launch_.kernel = context_.module.add(function, callees_);
  return launch_;
}

// A slot is one argument. One that holds a share is three: before it, the share, and after it.
int64_t ThunkFunction::argument_start(const Slice& slice) const {
  const std::optional<program::Shares>& shares = context_.shares;
  if (!shares || slice.slot != shares->first.slot || slice.offset < shares->first.offset) return 0;
  return shares->first.offset + (shares->holds(slice) ? 0 : shares->first.size);
}

// An argument grows to cover the slices that are used.
kernel::Buffer ThunkFunction::buffer_of(const Slice& slice) {
  const int64_t start = argument_start(slice);
  std::vector<Slice>& arguments = launch_.arguments;
  const auto is_its = [&](const Slice& each) {
    return each.slot == slice.slot && each.offset == start;
  };
  const size_t number = std::ranges::find_if(arguments, is_its) - arguments.begin();
  if (number == arguments.size()) {
    arguments.push_back({slice.slot, start, 0});
    buffers_.push_back(builder_.parameter(DType::kS8, INT64_MAX));
  }
  arguments[number].size = std::max(arguments[number].size, slice.offset + slice.size - start);
  return buffers_[number];
}

Index ThunkFunction::offset_of(const Slice& slice) const {
  const Index offset = slice.offset - argument_start(slice);
  return shares_ && shares_->holds(slice) ? share_ * shares_->first.size + offset : offset;
}

Value ThunkFunction::pointer(const Slice& slice) {
  return address(builder_, buffer_of(slice), offset_of(slice));
}

void ThunkFunction::add_all(const Sequence& thunks, int64_t repeats) {
  for (auto thunk = thunks.begin(); is_possible_ && thunk != thunks.end(); ++thunk) {
    if (const auto* launch = std::get_if<KernelThunk>(&thunk->action)) {
      add_call(*launch, repeats);
    } else if (std::holds_alternative<CopyThunk>(thunk->action)) {
      add_copy(*thunk, repeats);
    } else if (const auto* conditional = std::get_if<ConditionalThunk>(&thunk->action)) {
      add_conditional(*conditional, repeats);
    } else if (const auto* loop = std::get_if<WhileThunk>(&thunk->action);
               require(loop != nullptr && (loop->trip_count || allowed_ == Calls::kAny))) {
      add_trips(*loop, loop->trip_count.value_or(kUsualTrips), repeats);
    }
  }
}

void ThunkFunction::synchronize() {
  if (builder_.is_gpu()) builder_.barrier(kernel::Fence::kAll);
}

Value ThunkFunction::decide_on(const Slice& slice) {
  const Value value = load_as(builder_, buffer_of(slice), offset_of(slice),
                              {slice.size == 1 ? DType::kS8 : DType::kS32});
  synchronize();
  return convert(value, DType::kS32);
}

void ThunkFunction::set(const Slice& slice, Value s32) {
  gpu::for_each_in_group(builder_, slice.size, [&](const Index& byte) {
    store(buffer_of(slice), offset_of(slice) + byte,
          convert(s32 >> evaluate(builder_, byte * 8), DType::kS8));
  });
  synchronize();
}

void ThunkFunction::add_call(const KernelThunk& launch, int64_t repeats) {
  const KernelModule::Function& callee = context_.function_of(launch);
  const bool fits =
      allowed_ == Calls::kAny ? callee.is_callable : fits_one_group(launch, context_.module);
  if (!require(fits && callee.callees.empty() && ++calls_ <= kMaxCalls)) return;
  std::vector<Value> pointers;
  pointers.reserve(launch.arguments.size());
  for (const Slice& argument : launch.arguments) pointers.push_back(pointer(argument));
  require(call_in_one_group(builder_, context_.module, launch, pointers));
  if (std::ranges::count(callees_, launch.kernel) == 0) callees_.push_back(launch.kernel);
  launch_.flops += launch.flops * repeats;
  for (const Slice& argument : launch.arguments) {
    int64_t& bytes = touched_[{argument.slot, argument.offset}];
    const int64_t passes = allowed_ == Calls::kAny ? repeats : 1;
    bytes = std::max(bytes, std::min(argument.size, launch.bytes_accessed * passes));
  }
  const double weight = std::clamp(callee.cycles / kMaxTinyCycles, 1.0, 1e9);
  calls_made_ += repeats * static_cast<int64_t>(weight);
  cycles_ += callee.cycles;
}

void ThunkFunction::add_copy(const program::Thunk& thunk, int64_t repeats) {
  const auto& copy = std::get<CopyThunk>(thunk.action);
  const int64_t size = copy.source.size;
  if (allowed_ == Calls::kAny && size > gpu::kGroupSize) {
    const std::optional<KernelThunk> launch = context_.as_callable(thunk);
    if (require(launch.has_value())) add_call(*launch, repeats);
    return;
  }
  if (!require(size <= kLargestPlainCopyBytes)) return;
  if (!builder_.is_gpu()) {
    builder_.invoke("__builtin_memcpy",
                    {pointer(copy.destination), pointer(copy.source), integer(size)},
                    kernel::Scope::kWorkItem);
    return;
  }
  gpu::for_each_in_group(builder_, size, [&](const Index& byte) {
    const Value value = load(builder_, buffer_of(copy.source), byte + offset_of(copy.source));
    store(buffer_of(copy.destination), byte + offset_of(copy.destination), value);
  });
  synchronize();
}

void ThunkFunction::add_conditional(const ConditionalThunk& conditional, int64_t repeats) {
  Value chosen = decide_on(conditional.selector);
  if (conditional.selector.size == 1) chosen = convert(chosen == 0, DType::kS32);
  const size_t last = conditional.branches.size() - 1;
  for (size_t i = 0; i <= last; ++i) {
    builder_.when(i < last ? chosen == i : as_unsigned(chosen) >= i, 1,
                  [&] { add_all(conditional.branches[i], repeats); });
  }
}

}  // namespace jaxe::codegen
