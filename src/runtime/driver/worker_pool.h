// Spreads a launch over the CPU's cores in about a microsecond.
//
// The caller takes part, and never waits for a worker that has not started on the job. Each thread
// begins with its own contiguous share, so successive launches find their data in the same caches,
// and then takes what is left of the others'.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <vector>

#include "base/thread.h"

namespace jaxe::driver {

class WorkerPool {
 public:
  // `thread_count` includes the caller. Workers start with the first job that needs them.
  explicit WorkerPool(int thread_count) : shares_(thread_count) {}
  ~WorkerPool();

  // Calls `body(index)`, which must not throw, once for each index below `count`. While another
  // caller has the workers, this one does all of its own job.
  template <typename Body>
  void run(int64_t count, const Body& body) {
    const auto call = [](const void* self, int64_t index) {
      (*static_cast<const Body*>(self))(index);
    };
    run_job({call, &body, count});
  }

 private:
  static constexpr size_t kCacheLine = 64;

  struct Job {
    void (*call)(const void* body, int64_t index);
    const void* body;
    int64_t count;
  };

  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  void run_job(const Job& job);
  void start_workers();
  void serve(size_t seat);
  void work(size_t seat);

  alignas(kCacheLine) std::atomic<uint32_t> phase_ = 0;  // odd while a job is open
  Job job_{};
  std::vector<Share> shares_;
  std::atomic<bool> stopping_ = false;
  alignas(kCacheLine) std::atomic<int> inside_ = 0;  // workers that may be reading the job
  alignas(kCacheLine) std::atomic<bool> taken_ = false;
  std::atomic<bool> has_sleeper_ = false;
  std::deque<Thread> workers_;
};

}  // namespace jaxe::driver
