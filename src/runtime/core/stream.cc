#include "runtime/core/stream.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <utility>

#include "runtime/driver/library.h"

namespace jaxe::runtime {
namespace {

// About the time that Python takes between two calls.
constexpr std::chrono::microseconds kPatience{100};

thread_local Stream* current_stream = nullptr;  // whose task this thread is running
thread_local int host_call_depth = 0;
thread_local bool is_stream_thread = false;
std::atomic<bool> exiting = false;

struct LiveStreams {
  std::mutex mutex;
  std::set<Stream*> all;
};

LiveStreams& live_streams() {
  static auto* const streams = new LiveStreams;
  return *streams;
}

}  // namespace

struct Stream::Address {
  std::mutex mutex;
  Stream* stream = nullptr;
};

void Task::wait_for(const EventPtr& input) {
  if (input->is_ready() && !input->wait()) return;
  if (std::find(inputs_.rbegin(), inputs_.rend(), input) == inputs_.rend()) {
    inputs_.push_back(input);
  }
}

bool Task::inputs_are_ready() const {
  return std::all_of(inputs_.begin(), inputs_.end(),
                     [](const EventPtr& input) { return input->is_ready(); });
}

Stream::Stream(const Options& options) : options_(options), address_(std::make_shared<Address>()) {
  address_->stream = this;
  // The driver is loaded by now, so this runs before its destructors take the kernels away.
  [[maybe_unused]] static const int registered = std::atexit(stop_all);
  const std::lock_guard lock(live_streams().mutex);
  live_streams().all.insert(this);
}

Stream::~Stream() {
  wait_until_idle();
  {
    const std::scoped_lock lock(live_streams().mutex, address_->mutex, mutex_);
    live_streams().all.erase(this);
    address_->stream = nullptr;
    closing_ = true;
  }
  work_arrived_.notify_all();
  threads_.clear();
}

void Stream::stop_all() {
  if (driver::is_forked_child()) return;
  exiting = true;
  const std::lock_guard streams_lock(live_streams().mutex);
  for (Stream* stream : live_streams().all) {
    if (stream == current_stream) continue;
    Lock lock(stream->mutex_);
    stream->task_ended_.wait(lock, [&] { return stream->running_ == 0; });
  }
}

void Stream::check_not_cancelled() const {
  if (cancelled_ || exiting) fail(ErrorCode::kCancelled, "the device is shutting down");
}

void Stream::submit(std::unique_ptr<Task> task) {
  driver::check_not_forked();  // the threads stay in the parent
  if (host_call_depth > 0) {
    for (const EventPtr& input : task->inputs_) input->wait();
  }
  std::vector<EventPtr> awaited;
  for (const EventPtr& input : task->inputs_) {
    if (!input->is_ready()) awaited.push_back(input);
  }
  Lock lock(mutex_);
  const bool can_start = awaited.empty() && pending_.empty() && running_ == 0 &&
                         !(task->calls_host && in_host_call_ > 0);
  if (host_call_depth > 0 || (task->is_brief && can_start && options_.lets_callers_run)) {
    run(std::move(task), lock);
    return wake();
  }
  if (const Outcome refusal = outcome_of([&] { provide_thread(in_host_call_); })) {
    lock.unlock();
    const EventPtr done = task->done;
    task.reset();
    return done->complete(refusal);
  }
  pending_.push_back(std::move(task));
  wake();
  lock.unlock();
  for (const EventPtr& input : awaited) {
    input->on_ready([address = address_](const Outcome&) {
      const std::lock_guard address_lock(address->mutex);
      if (!address->stream) return;
      const std::lock_guard stream_lock(address->stream->mutex_);
      address->stream->wake();
    });
  }
}

void Stream::wait_for_room(const Task& task) {
  driver::check_not_forked();
  if (host_call_depth > 0) return;
  Lock lock(mutex_);
  // A host call may be waiting for this very task, and must not find the stream full.
  task_ended_.wait(lock, [&] {
    return std::ssize(pending_) + running_ + in_host_call_ < options_.max_in_flight ||
           (in_host_call_ > 0 && !task.calls_host);
  });
}

void Stream::wait_until_idle() {
  Lock lock(mutex_);
  task_ended_.wait(lock, [this] { return pending_.empty() && running_ + in_host_call_ == 0; });
}

bool Stream::is_working() {
  if (this == current_stream || exiting) return false;
  const std::lock_guard lock(mutex_);
  return running_ > 0 || (in_host_call_ > 0 && host_call_depth == 0) ||
         next_task() != pending_.end();
}

bool Stream::owns_this_thread() { return is_stream_thread || host_call_depth > 0; }

Stream::Tasks::iterator Stream::next_task() {
  if (running_ > 0 || exiting) return pending_.end();
  bool host_is_taken = in_host_call_ > 0;
  return std::find_if(pending_.begin(), pending_.end(), [&](const std::unique_ptr<Task>& task) {
    if (task->calls_host && std::exchange(host_is_taken, true)) return false;
    return task->inputs_are_ready();
  });
}

void Stream::run(std::unique_ptr<Task> task, Lock& lock) {
  ++running_;
  lock.unlock();
  Stream* const outer = std::exchange(current_stream, this);
  const Outcome outcome = outcome_of([&] {
    for (const EventPtr& input : task->inputs_) {
      if (input->wait()) throw Error(*input->wait());
    }
    check_not_cancelled();
    task->run();
  });
  current_stream = outer;
  const EventPtr done = task->done;
  task.reset();
  lock.lock();
  --running_;
  lock.unlock();
  // The turn is free by now, so a caller that was waiting can run its next task itself.
  if (!exiting) done->complete(outcome);
  lock.lock();
  task_ended_.notify_all();
}

void Stream::provide_thread(int host_calls) {
  if (idle_threads_ == 0 && std::ssize(threads_) <= host_calls) {
    threads_.emplace_back(options_.name, [this] { serve(); });
  }
}

void Stream::wake() {
  if (next_task() == pending_.end()) return;
  ++wake_count_;
  if (idle_threads_ > 0) work_arrived_.notify_one();
}

void Stream::serve() {
  is_stream_thread = true;
  Lock lock(mutex_);
  while (!closing_) {
    if (const auto next = next_task(); next != pending_.end()) {
      std::unique_ptr<Task> task = std::move(*next);
      pending_.erase(next);
      run(std::move(task), lock);
      continue;
    }
    const auto woken = [this, seen = wake_count_.load()] { return wake_count_ != seen; };
    ++idle_threads_;
    lock.unlock();
    spin_until(woken, kPatience);
    lock.lock();
    work_arrived_.wait(lock, [&] { return woken() || closing_; });
    --idle_threads_;
  }
}

bool Stream::in_host_call() { return host_call_depth > 0; }

Stream::HostCall::HostCall() : stream_(current_stream) {
  if (stream_) {
    const std::lock_guard lock(stream_->mutex_);
    if (!stream_->pending_.empty()) stream_->provide_thread(stream_->in_host_call_ + 1);
    --stream_->running_;
    ++stream_->in_host_call_;
    stream_->task_ended_.notify_all();
    stream_->wake();
  }
  current_stream = nullptr;
  ++host_call_depth;
}

Stream::HostCall::~HostCall() {
  --host_call_depth;
  current_stream = stream_;
  if (!stream_) return;
  const std::lock_guard lock(stream_->mutex_);
  ++stream_->running_;
  --stream_->in_host_call_;
}

}  // namespace jaxe::runtime
