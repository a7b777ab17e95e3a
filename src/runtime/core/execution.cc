#include "runtime/core/execution.h"

#include <chrono>
#include <cstring>

#include "runtime/collectives/exchange.h"
#include "runtime/core/parallel_loop.h"
#include "runtime/core/profiler.h"

namespace jaxe::runtime {
namespace {

using program::Slot;

// Handing a task to the stream's thread and waking the caller afterwards costs tens of
// microseconds. Below this, that matters more than letting the caller go on meanwhile.
constexpr std::chrono::microseconds kBrief{500};

// Fewer commands cost less to issue than a replay does to start.
constexpr int64_t kMinReplayedCommands = 8;
constexpr double kMaxQueuedLoad = 4;

Digest digest_of_words(std::span<const uintptr_t> words) {
  return digest_of({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
}

bool ends_later(const program::Thunk& thunk) {
  const auto* exchange = std::get_if<program::ExchangeThunk>(&thunk.action);
  return exchange && exchange->ends_later;
}

}  // namespace

Execution::Execution(std::shared_ptr<const Executable> executable,
                     std::span<Buffer* const> arguments, const SharedContext& context)
    : executable_(std::move(executable)), program_(executable_->program()) {
  is_brief = executable_->was_brief_.load(std::memory_order_relaxed);
  // Waiting for a peer is like waiting for the host: it keeps its order, and gives up its turn.
  calls_host = executable_->calls_host_ || executable_->has_exchanges_;
  if (!executable_->call_sites_.empty()) user_data_.emplace(context);
  arguments_.reserve(arguments.size());
  for (const Buffer* argument : arguments) {
    wait_for(arguments_.emplace_back(argument->storage())->defined());
  }
  outputs_.reserve(program_.results.size());
  for (size_t index = 0; index < program_.results.size(); ++index) {
    outputs_.push_back(std::make_shared<Storage>(*executable_->result_spaces_[index],
                                                 program_.slots[program_.results[index].slot].size,
                                                 done));
  }
}

void Execution::take_over_donations() {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Slot& slot = program_.slots[program_.results[index].slot];
    if (slot.kind == Slot::Kind::kDonated && arguments_[slot.parameter]) {
      outputs_[index]->take_over(arguments_[slot.parameter]);
    }
  }
}

void Execution::meet_at(const std::shared_ptr<Rendezvous>& rendezvous) {
  rendezvous_ = rendezvous;
  done->on_ready([rendezvous, position = executable_->position_](const Outcome& outcome) {
    rendezvous->leave(position, outcome);
  });
}

void Execution::run() {
  const Clock::time_point start = Clock::now();
  is_recorded_ = Profiler::any_is_live();
  executable_->device().with_queue([&](driver::Queue& queue) {
    queue_ = &queue;
    bind_slots();
    if (user_data_) begin_custom_calls();
    const Outcome failure = outcome_of([&] { run(program_.thunks); });
    if (!failure) return;
    if (courier_) {
      // An exchange under way uses our memory, and may be waiting for a peer that never comes.
      rendezvous_->abandon(*failure);
      courier_->dismiss();
    }
    throw Error(*failure);
  });
  const Clock::time_point end = Clock::now();
  if (is_recorded_)
    Profiler::report(executable_->device(), executable_->program_, nullptr, {start, end});
  const bool brief = end - start < kBrief;
  executable_->was_brief_.store(brief && executable_->has_steady_duration_,
                                std::memory_order_relaxed);
}

void Execution::bind_slots() {
  take_over_donations();
  slots_.resize(program_.slots.size());
  for (size_t index = 0; index < outputs_.size(); ++index) {
    Storage& output = *outputs_[index];
    slots_[program_.results[index].slot] = {output.data(), output.space().host_can_access};
  }
  const MemorySpace& memory = executable_->device().default_memory();
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = program_.slots[index];
    Binding& binding = slots_[index];
    Storage* argument = slot.parameter >= 0 ? arguments_[slot.parameter].get() : nullptr;
    if (slot.kind == Slot::Kind::kParameter) {
      binding = {argument->data(), argument->space().host_can_access};
      // Another library's array can start anywhere.
      if (is_gpu(executable_->device().info().target) &&
          reinterpret_cast<uintptr_t>(binding.base) % program::kAlignment != 0 && slot.size > 0) {
        binding.base =
            temporaries_.emplace_back(argument->space().pool->allocate(slot.size)).data();
        queue_->copy(binding.base, argument->data(), slot.size);
      }
    } else if (slot.kind == Slot::Kind::kConstant) {
      binding = {executable_->constants_.data(), memory.host_can_access};
    } else if (slot.kind == Slot::Kind::kHostTemporary) {
      MemoryPool& pinned = *executable_->device().pinned_memory().pool;
      binding = {temporaries_.emplace_back(pinned.allocate(slot.size)).data(), true};
    } else if (!binding.base) {
      binding = {temporaries_.emplace_back(memory.pool->allocate(slot.size)).data(),
                 memory.host_can_access};
    }
    if (slot.kind == Slot::Kind::kDonated && argument) {
      queue_->copy(binding.base, argument->data(), slot.size);
    }
  }
  if (executable_->device().info().is_cpu || is_recorded_) return;
  std::vector<uintptr_t> words{executable_->serial_};
  for (const Binding& binding : slots_) words.push_back(reinterpret_cast<uintptr_t>(binding.base));
  bindings_ = digest_of_words(words);
}

void Execution::begin_custom_calls() {
  static std::atomic<int64_t> run_count;
  const auto partitions = static_cast<int32_t>(program_.partitions);
  const int position = executable_->position_;
  const ffi::Run run{++run_count,
                     queue_,
                     &user_data_->context(),
                     {position / partitions, position % partitions,
                      static_cast<int32_t>(program_.replicas), partitions}};
  for (const ffi::CallSite& site : executable_->call_sites_) {
    std::vector<ffi::Address> addresses;
    for (const auto* buffers : {&site.thunk.operands, &site.thunk.results}) {
      for (const program::Buffer& buffer : *buffers) {
        addresses.push_back({address(buffer.slice), slots_[buffer.slice.slot].host_can_access});
      }
    }
    invocations_.try_emplace(&site.thunk, site, run, addresses);
  }
  for (const ffi::Stage stage : {ffi::Stage::kPrepare, ffi::Stage::kInitialize}) {
    for (const ffi::CallSite& site : executable_->call_sites_) {
      invocations_.at(&site.thunk).begin(stage);
    }
  }
}

int32_t Execution::read(const program::Slice& slice) {
  int32_t value = 0;
  const bool direct = slots_[slice.slot].host_can_access;
  if (!direct) queue_->copy(&value, address(slice), slice.size);
  queue_->finish();
  if (direct) std::memcpy(&value, address(slice), slice.size);
  return value;
}

void Execution::run(const program::Sequence& thunks) {
  if (bindings_) return run_in_batches(thunks);
  for (const program::Thunk& thunk : thunks) {
    stream_.check_not_cancelled();
    is_recorded_ ? run_and_record(thunk) : run(thunk);
  }
}

void Execution::run_in_batches(std::span<const program::Thunk> thunks) {
  while (!thunks.empty()) {
    const Batch batch = leading_batch(thunks, executable_->device().info().target);
    batch.thunks.empty() ? run(thunks.front()) : run(batch, 1);
    thunks = thunks.subspan(std::max<size_t>(batch.thunks.size(), 1));
  }
}

bool Execution::repeat_as_batches(const program::Sequence& body, int64_t trips) {
  const Batch batch = leading_batch(body, executable_->device().info().target);
  if (body.empty() || batch.thunks.size() < body.size()) return false;
  const auto together = static_cast<int64_t>(std::max(1.0, 1 / batch.load));
  for (; trips > 0; trips -= together) {
    interruption_.check();
    run(batch, std::min(trips, together));
  }
  return true;
}

void Execution::run(const Batch& batch, int64_t repeats) {
  stream_.check_not_cancelled();
  if (queued_load_ >= kMaxQueuedLoad) {
    queue_->finish();
    queued_load_ = 0;
  }
  queued_load_ += batch.load * static_cast<double>(repeats);
  const auto commands = [&] {
    for (int64_t turn = 0; turn < repeats; ++turn) {
      for (const program::Thunk& thunk : batch.thunks) run(thunk);
    }
  };
  if (repeats * std::ssize(batch.thunks) < kMinReplayedCommands) return commands();
  const uintptr_t key[] = {bindings_->low, bindings_->high, static_cast<uintptr_t>(repeats),
                           reinterpret_cast<uintptr_t>(batch.thunks.data())};
  queue_->run_fixed(digest_of_words(key), commands);
}

void Execution::run(const program::Thunk& thunk) {
  if (ends_later(thunk)) return start_exchange(thunk);
  if (is_parallel(thunk)) return run_in_parallel(std::get<program::WhileThunk>(thunk.action));
  std::visit([this](const auto& action) { this->run(action); }, thunk.action);
}

void Execution::run_and_record(const program::Thunk& thunk) {
  if (!(is_activity(thunk) || is_parallel(thunk)) || ends_later(thunk)) return run(thunk);
  queue_->finish();
  const Clock::time_point start = Clock::now();
  run(thunk);
  queue_->finish();
  Profiler::report(executable_->device(), executable_->program_, &thunk, {start, Clock::now()});
}

void Execution::run(const program::KernelThunk& thunk) {
  const size_t count = thunk.arguments.size();
  if (addresses_.size() < count) addresses_.resize(count);
  for (size_t index = 0; index < count; ++index) {
    addresses_[index] = address(thunk.arguments[index]);
  }
  queue_->launch(*executable_->kernels_[thunk.kernel], {addresses_.data(), count},
                 thunk.group_count, program_.kernels[thunk.kernel].attributes.group_size);
}

void Execution::run(const program::CopyThunk& thunk) {
  if (thunk.destination == thunk.source) return;
  queue_->copy(address(thunk.destination), address(thunk.source), thunk.source.size);
}

bool Execution::is_parallel(const program::Thunk& thunk) const {
  const auto* loop = std::get_if<program::WhileThunk>(&thunk.action);
  return loop && loop->shares && executable_->kernels_run_on_calling_thread_;
}

void Execution::run_in_parallel(const program::WhileThunk& loop) {
  std::vector<char*> bases;
  bases.reserve(slots_.size());
  for (const Binding& binding : slots_) bases.push_back(binding.base);
  runtime::run_in_parallel(loop, {*queue_, executable_->kernels_, bases, interruption_});
}

void Execution::run(const program::WhileThunk& thunk) {
  const auto repeat = [&](int64_t trips) {
    if (bindings_ && repeat_as_batches(thunk.body, trips)) return;
    for (int64_t trip = 0; trip < trips; ++trip) {
      interruption_.check();
      run(thunk.body);
    }
  };
  if (thunk.trip_count) return repeat(*thunk.trip_count);
  if (thunk.guarded_trips > 0) {
    for (run(thunk.condition); read(thunk.predicate);) repeat(thunk.guarded_trips);
    return;
  }
  for (run(thunk.condition); read(thunk.predicate); run(thunk.condition)) {
    stream_.check_not_cancelled();
    interruption_.check();
    run(thunk.body);
  }
}

void Execution::run(const program::ConditionalThunk& thunk) {
  run(thunk.branch_for(read(thunk.selector)));
}

void Execution::run(const program::CustomCallThunk& thunk) {
  ffi::Invocation& invocation = invocations_.at(&thunk);
  // The user's code may launch collectives of its own, which must not get in between ours.
  if (!(invocation.site().metadata.traits & ffi::kIsLikeAKernel)) wait_for_exchanges();
  invocation.execute();
}

void Execution::run(const program::AssertThunk& thunk) {
  if (read(thunk.failed)) internal(thunk.message);
}

void Execution::run(const program::ExchangeThunk& thunk) {
  wait_for_exchanges();
  exchange_on(*queue_, thunk);
}

void Execution::run(const program::EndThunk& thunk) { wait_for_exchanges(thunk.still_open); }

void Execution::exchange_on(driver::Queue& queue, const program::ExchangeThunk& thunk) const {
  const auto message_of = [this](const program::Slice& slice) {
    return Message{0, address(slice), slice.size, slots_[slice.slot].host_can_access};
  };
  run_exchange(thunk, {executable_->position_, *rendezvous_, queue, message_of});
}

void Execution::start_exchange(const program::Thunk& thunk) {
  queue_->finish();  // its sources are written, and the last users of its destinations are done
  if (!courier_) courier_ = std::make_shared<Courier>(executable_->device());
  courier_->start([this, &thunk](driver::Queue& queue) {
    const Clock::time_point start = Clock::now();
    exchange_on(queue, std::get<program::ExchangeThunk>(thunk.action));
    if (!is_recorded_) return;
    queue.finish();
    Profiler::report(executable_->device(), executable_->program_, &thunk, {start, Clock::now()});
  });
}

void Execution::wait_for_exchanges(int64_t still_open) {
  if (courier_) courier_->wait(still_open);
}

}  // namespace jaxe::runtime
