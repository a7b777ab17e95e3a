// The outcome of asynchronous work: pending at first, then success or an error, for good.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/error.h"

namespace jaxe::runtime {

using Outcome = std::optional<Error>;

// Any exception as an Error.
Error as_error(const std::exception& exception);

template <typename Work>
Outcome outcome_of(Work&& work) {
  try {
    work();
    return {};
  } catch (const std::exception& exception) {
    return as_error(exception);
  }
}

class Event {
 public:
  static const std::shared_ptr<Event>& succeeded();
  static std::shared_ptr<Event> failed(Error error);

  bool is_ready() const { return ready_.load(std::memory_order_acquire); }
  // Blocks until the event is ready.
  const Outcome& wait();
  // Calls `callback` now if the event is ready, and otherwise on the thread that completes it.
  void on_ready(std::function<void(const Outcome&)> callback);
  // Is called once.
  void complete(Outcome outcome);

 private:
  std::atomic<bool> ready_ = false;
  Outcome outcome_;
  std::mutex mutex_;
  std::condition_variable completed_;
  std::vector<std::function<void(const Outcome&)>> callbacks_;
};

using EventPtr = std::shared_ptr<Event>;

}  // namespace jaxe::runtime
