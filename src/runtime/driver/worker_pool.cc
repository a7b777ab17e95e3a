#include "runtime/driver/worker_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "base/error.h"

namespace jaxe::driver {
namespace {

// Long enough to bridge the serial kernels inside a program and the gap between two calls.
constexpr std::chrono::microseconds kPatience{300};

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

WorkerPool::~WorkerPool() {
  stopping_ = true;
  phase_ += 2;
  futex(phase_, FUTEX_WAKE_PRIVATE, INT_MAX);
  workers_.clear();
}

void WorkerPool::run_job(const Job& job) {
  const int64_t threads = std::ssize(shares_);
  if (job.count <= 1 || threads == 1 || taken_.load(std::memory_order_relaxed) ||
      taken_.exchange(true, std::memory_order_acquire)) {
    for (int64_t index = 0; index < job.count; ++index) job.call(job.body, index);
    return;
  }
  if (workers_.empty()) start_workers();
  job_ = job;
  for (int64_t seat = 0; seat < threads; ++seat) {
    shares_[seat].next.store((job.count * seat + threads - 1) / threads, std::memory_order_relaxed);
    shares_[seat].end = (job.count * (seat + 1) + threads - 1) / threads;
  }
  ++phase_;
  if (has_sleeper_ && has_sleeper_.exchange(false)) futex(phase_, FUTEX_WAKE_PRIVATE, INT_MAX);
  work(0);
  ++phase_;
  while (!spin_until([this] { return inside_ == 0; }, kPatience)) {
  }
  taken_.store(false, std::memory_order_release);
}

void WorkerPool::start_workers() {
  try {
    for (size_t seat = 1; seat < shares_.size(); ++seat) {
      workers_.emplace_back("jaxe-worker", [this, seat] { serve(seat); });
    }
  } catch (const Error&) {
    // The threads that there are take over the shares of those that the system refused.
  }
}

void WorkerPool::serve(size_t seat) {
  uint32_t seen = 0;
  while (!stopping_) {
    if (!spin_until([&] { return phase_ != seen; }, kPatience)) {
      has_sleeper_ = true;
      futex(phase_, FUTEX_WAIT_PRIVATE, seen);
      continue;
    }
    seen = phase_;
    if (seen % 2 == 0) continue;
    // The caller closes the job and then reads inside_, so one of us sees the other.
    ++inside_;
    if (phase_ == seen) work(seat);
    --inside_;
  }
}

void WorkerPool::work(size_t seat) {
  for (size_t turn = 0; turn < shares_.size(); ++turn) {
    Share& share = shares_[(seat + turn) % shares_.size()];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) job_.call(job_.body, index);
    }
  }
}

}  // namespace jaxe::driver
