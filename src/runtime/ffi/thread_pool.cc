#include "runtime/ffi/thread_pool.h"

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/thread.h"

namespace jaxe::runtime::ffi {
namespace {

class ThreadPool {
 public:
  void schedule(std::function<void()> task, int thread_count) {
    const std::lock_guard lock(mutex_);
    if (tasks_.size() >= idle_threads_ && std::ssize(threads_) < thread_count) {
      threads_.emplace_back("jaxe-ffi", [this] { serve(); });
    }
    tasks_.push_back(std::move(task));
    task_arrived_.notify_one();
  }

 private:
  [[noreturn]] void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      ++idle_threads_;
      task_arrived_.wait(lock, [this] { return !tasks_.empty(); });
      --idle_threads_;
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable task_arrived_;
  std::deque<std::function<void()>> tasks_;
  size_t idle_threads_ = 0;
  std::deque<Thread> threads_;
};

}  // namespace

void schedule(std::function<void()> task, int thread_count) {
  static auto* const pool = new ThreadPool;
  pool->schedule(std::move(task), thread_count);
}

}  // namespace jaxe::runtime::ffi
