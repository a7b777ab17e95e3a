// Threads with room on their stacks for kernels' private arrays, and short waits without sleep.
#pragma once

#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <functional>

namespace jaxe {

class Thread {
 public:
  static constexpr int64_t kStackBytes = int64_t{32} << 20;

  Thread(const char* name, std::function<void()> body, int64_t stack_bytes = kStackBytes);
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;
  // Waits for the body to return.
  ~Thread();

 private:
  std::function<void()> body_;
  pthread_t handle_{};
};

// How many bytes of the calling thread's stack are unused.
int64_t stack_room();

// Polls `done` for up to `limit`, and returns its last answer. Waking a sleeping thread takes tens
// of microseconds, which is more than many kernels run. The core is offered to other threads
// between rounds.
template <typename Condition>
bool spin_until(Condition done, std::chrono::microseconds limit) {
  constexpr int kPollsPerRound = 32;
  std::chrono::steady_clock::time_point deadline;
  for (bool first = true;; first = false) {
    for (int poll = 0; poll < kPollsPerRound; ++poll) {
      if (done()) return true;
      __builtin_ia32_pause();
    }
    const auto now = std::chrono::steady_clock::now();
    if (first) deadline = now + limit;
    if (now >= deadline) return done();
    sched_yield();
  }
}

}  // namespace jaxe
