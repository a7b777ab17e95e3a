#include "runtime/core/event.h"

namespace jaxe::runtime {

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception)) {
    return {ErrorCode::kResourceExhausted, "the host is out of memory"};
  }
  return {ErrorCode::kInternal, concat("jaxe internal error: ", exception.what())};
}

const EventPtr& Event::succeeded() {
  // Never destroyed, because other threads may use it during exit.
  static const EventPtr* const event = [] {
    auto* made = new EventPtr(std::make_shared<Event>());
    (*made)->complete({});
    return made;
  }();
  return *event;
}

EventPtr Event::failed(Error error) {
  auto event = std::make_shared<Event>();
  event->complete(std::move(error));
  return event;
}

const Outcome& Event::wait() {
  if (!is_ready()) {
    std::unique_lock lock(mutex_);
    completed_.wait(lock, [this] { return is_ready(); });
  }
  return outcome_;
}

void Event::on_ready(std::function<void(const Outcome&)> callback) {
  if (!is_ready()) {
    const std::lock_guard lock(mutex_);
    if (!is_ready()) return callbacks_.push_back(std::move(callback));
  }
  callback(outcome_);
}

void Event::complete(Outcome outcome) {
  std::unique_lock lock(mutex_);
  outcome_ = std::move(outcome);
  ready_.store(true, std::memory_order_release);
  const auto callbacks = std::move(callbacks_);
  lock.unlock();
  completed_.notify_all();
  for (const auto& callback : callbacks) callback(outcome_);
}

}  // namespace jaxe::runtime
