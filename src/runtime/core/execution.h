// One run of an executable: binds its slots to memory and walks its thunks.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/collectives/courier.h"
#include "runtime/collectives/rendezvous.h"
#include "runtime/core/batches.h"
#include "runtime/core/executable.h"
#include "runtime/core/interrupt.h"
#include "runtime/ffi/invocation.h"

namespace jaxe::runtime {

class Execution final : public Task {
 public:
  Execution(std::shared_ptr<const Executable> executable, std::span<Buffer* const> arguments,
            const SharedContext& context);

  const std::vector<StoragePtr>& outputs() const { return outputs_; }
  // Gives outputs the memory of the donated arguments that nobody else holds by now.
  void take_over_donations();
  // A program with exchanges needs one, which its other devices share.
  void meet_at(const std::shared_ptr<Rendezvous>& rendezvous);
  void run() override;

  std::vector<Buffer*> donated;  // to be deleted when it is started

 private:
  struct Binding {
    char* base = nullptr;
    bool host_can_access = false;
  };

  void bind_slots();
  void begin_custom_calls();
  char* address(const program::Slice& slice) const {
    return slots_[slice.slot].base + slice.offset;
  }
  // The value of a pred or an s32, once the work before has finished.
  int32_t read(const program::Slice& slice);

  void run(const program::Sequence& thunks);
  void run_in_batches(std::span<const program::Thunk> thunks);
  // False, having done nothing, unless the body is one batch.
  bool repeat_as_batches(const program::Sequence& body, int64_t trips);
  void run(const Batch& batch, int64_t repeats);
  void run(const program::Thunk& thunk);
  void run_and_record(const program::Thunk& thunk);
  void run(const program::KernelThunk& thunk);
  void run(const program::CopyThunk& thunk);
  bool is_parallel(const program::Thunk& thunk) const;
  void run_in_parallel(const program::WhileThunk& loop);
  void run(const program::WhileThunk& thunk);
  void run(const program::ConditionalThunk& thunk);
  void run(const program::CustomCallThunk& thunk);
  void run(const program::AssertThunk& thunk);
  void run(const program::ExchangeThunk& thunk);
  void run(const program::EndThunk& thunk);
  void exchange_on(driver::Queue& queue, const program::ExchangeThunk& thunk) const;
  void start_exchange(const program::Thunk& thunk);
  // Until no more than `still_open` are under way.
  void wait_for_exchanges(int64_t still_open = 0);

  const std::shared_ptr<const Executable> executable_;
  const program::Program& program_;
  const Stream& stream_ = executable_->device().stream();
  std::vector<StoragePtr> arguments_;  // null once an output has taken it over
  std::vector<StoragePtr> outputs_;
  std::vector<Block> temporaries_;
  std::vector<Binding> slots_;
  std::vector<void*> addresses_;
  driver::Queue* queue_ = nullptr;
  bool is_recorded_ = false;
  Interruption interruption_;
  // Only where commands go in batches: stands for the executable and the addresses of its slots.
  std::optional<Digest> bindings_;
  double queued_load_ = 0;

  std::shared_ptr<Rendezvous> rendezvous_;
  std::shared_ptr<Courier> courier_;  // from the first exchange that ends later
  std::optional<UserData> user_data_;
  std::unordered_map<const program::CustomCallThunk*, ffi::Invocation> invocations_;
};

}  // namespace jaxe::runtime
