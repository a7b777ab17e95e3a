// Runs the exchanges that one execution starts, in their order, while that goes on with kernels.
//
// They run on the device's exchange stream. An execution that waits for one which the stream has
// not begun runs it itself, so nothing depends on the stream getting a thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "runtime/core/device.h"

namespace jaxe::runtime {

// The public functions are for the execution's own thread.
class Courier : public std::enable_shared_from_this<Courier> {
 public:
  using Errand = std::function<void(driver::Queue&)>;

  explicit Courier(Device& device) : device_(device) {}

  void start(Errand errand);
  // Until no more than `still_open` errands are unfinished. Raises the error of one that has
  // failed, after which no other begins.
  void wait(int64_t still_open);
  // Drops the errands that have not begun, and waits for the one that has.
  void dismiss();

 private:
  using Lock = std::unique_lock<std::mutex>;
  class Round;

  bool can_begin() const { return !errands_.empty() && !is_busy_ && !failure_; }
  // May release the lock for good.
  void send_round(Lock& lock);
  void run_next(Lock& lock);

  Device& device_;
  std::mutex mutex_;
  std::condition_variable errand_ended_;
  std::deque<Errand> errands_;  // that have not begun
  std::atomic<int64_t> ended_count_ = 0;
  bool is_busy_ = false;
  bool has_round_ = false;
  Outcome failure_;
};

}  // namespace jaxe::runtime
