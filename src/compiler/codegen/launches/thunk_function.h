// A function that does what a sequence of thunks does, in one task or work-group, by calling the
// functions of their launches.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/codegen/launches/wrapper.h"

namespace jaxe::codegen {

class ThunkFunction {
 public:
  // What the functions that it calls may be.
  enum class Calls : uint8_t { kTiny, kAny };

  // Longer functions hide the cost of their launches.
  static constexpr double kMaxTinyCycles = 500;
  // A launch of tiny ones makes no more calls than this, so that it ends long before a GPU's
  // watchdog fires, and the host can interrupt an endless loop. A long function counts as several.
  static constexpr int64_t kMaxCallsInLaunch = 1 << 19;

  ThunkFunction(const LaunchContext& context, Calls calls)
      : context_(context), allowed_(calls), builder_(context.target) {}

  kernel::Builder& builder() { return builder_; }
  // From now on, what thunks keep in the first share lies in the one with this number.
  void move_to_share(const program::Shares& shares, const kernel::Index& number);

  // `repeats` says how often the launch gets there.
  void add_all(const program::Sequence& thunks, int64_t repeats);
  // Of tiny calls, no more than `trips` iterations. Other loops run to their end.
  void add_trips(const program::WhileThunk& loop, int64_t trips, int64_t repeats = 1);
  // A pred or an s32. All work-items read it before any can overwrite it.
  kernel::Value decide_on(const program::Slice& slice);
  void set(const program::Slice& slice, kernel::Value s32);

  // If not, some thunk must be launched by the host.
  bool is_possible() const;
  int64_t calls_made() const { return calls_made_; }
  bool calls_are_tiny() const { return cycles_ <= kMaxTinyCycles * static_cast<double>(calls_); }
  program::KernelThunk finish();

 private:
  bool require(bool condition) { return is_possible_ &= condition; }
  kernel::Value integer(int64_t number) { return builder_.integer(DType::kS32, number); }
  int64_t argument_start(const program::Slice& slice) const;
  kernel::Buffer buffer_of(const program::Slice& slice);
  kernel::Index offset_of(const program::Slice& slice) const;
  kernel::Value pointer(const program::Slice& slice);
  void synchronize();
  void add_call(const program::KernelThunk& launch, int64_t repeats);
  void add_copy(const program::Thunk& thunk, int64_t repeats);
  void add_conditional(const program::ConditionalThunk& conditional, int64_t repeats);

  const LaunchContext& context_;
  const Calls allowed_;
  kernel::Builder builder_;
  std::vector<kernel::Buffer> buffers_;  // for each of the launch's arguments
  std::vector<int32_t> callees_;
  program::KernelThunk launch_;
  std::optional<program::Shares> shares_;
  kernel::Index share_;
  std::map<std::pair<int32_t, int64_t>, int64_t> touched_;  // bytes, by slot and offset
  bool is_possible_ = true;
  int64_t calls_ = 0;  // in the source
  int64_t calls_made_ = 0;
  double cycles_ = 0;
};

}  // namespace jaxe::codegen
