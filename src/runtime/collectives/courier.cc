#include "runtime/collectives/courier.h"

#include <utility>

namespace jaxe::runtime {
namespace {

constexpr std::chrono::microseconds kPatience{200};

}  // namespace

// Runs errands until there is none that it can begin.
class Courier::Round final : public Task {
 public:
  explicit Round(std::shared_ptr<Courier> courier) : courier_(std::move(courier)) {}

  void run() override {
    Lock lock(courier_->mutex_);
    while (courier_->can_begin()) courier_->run_next(lock);
    courier_->has_round_ = false;
  }

 private:
  const std::shared_ptr<Courier> courier_;
};

void Courier::start(Errand errand) {
  Lock lock(mutex_);
  if (failure_) throw Error(*failure_);
  errands_.push_back(std::move(errand));
  send_round(lock);
}

void Courier::send_round(Lock& lock) {
  if (errands_.empty() || std::exchange(has_round_, true)) return;
  lock.unlock();
  device_.exchange_stream().submit(std::make_unique<Round>(shared_from_this()));
}

void Courier::run_next(Lock& lock) {
  const Errand errand = std::move(errands_.front());
  errands_.pop_front();
  is_busy_ = true;
  lock.unlock();
  Outcome outcome = outcome_of([&] {
    device_.with_queue([&](driver::Queue& queue) {
      queue.spare_compute_engine(true);
      const Outcome failure = outcome_of([&] { errand(queue); });
      queue.spare_compute_engine(false);
      if (failure) throw Error(*failure);
    });
  });
  lock.lock();
  is_busy_ = false;
  failure_ = std::move(outcome);
  ++ended_count_;
  errand_ended_.notify_all();
}

void Courier::wait(int64_t still_open) {
  Lock lock(mutex_);
  while (!failure_ && std::ssize(errands_) + is_busy_ > still_open) {
    if (can_begin()) {
      run_next(lock);
      continue;
    }
    const auto has_ended = [this, seen = ended_count_.load()] { return ended_count_ != seen; };
    lock.unlock();
    if (!spin_until(has_ended, kPatience)) {
      // The peer may be waiting for other work on this device.
      const Stream::HostCall turn_given_up;
      Lock sleeping(mutex_);
      errand_ended_.wait(sleeping, has_ended);
    }
    lock.lock();
  }
  if (failure_) throw Error(*failure_);
  send_round(lock);  // one that found us busy has left the later errands behind
}

void Courier::dismiss() {
  Lock lock(mutex_);
  errands_.clear();
  errand_ended_.wait(lock, [this] { return !is_busy_; });
}

}  // namespace jaxe::runtime
