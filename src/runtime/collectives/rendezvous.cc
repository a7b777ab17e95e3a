#include "runtime/collectives/rendezvous.h"

#include <algorithm>
#include <utility>

#include "runtime/core/peers.h"

namespace jaxe::runtime {
namespace {

// Up to here a second copy costs less than waiting for the receiver.
constexpr int64_t kLargestCopiedMessage = int64_t{32} << 10;
// How far a device that only sends may run ahead, in bytes.
constexpr int64_t kMaxBurden = int64_t{1} << 20;
constexpr int64_t kMinBurden = 1024;
constexpr std::chrono::microseconds kPatience{200};

// One side of an exchange, by where the peers are.
struct Sorted {
  Sorted(const DeviceGroup& device_group, int position, std::span<const Message> messages) {
    for (Message message : messages) {
      if (message.size == 0) continue;
      if (device_group.devices[message.peer]) {
        (message.peer == position ? own : local).push_back(message);
      } else {
        message.peer = device_group.ids[message.peer];
        remote.push_back(message);
      }
    }
  }

  std::vector<Message> own;
  std::vector<Message> local;
  std::vector<Message> remote;
};

Error disagreement() {
  return {ErrorCode::kFailedPrecondition,
          "the devices have not reached the same collective: a branch or a loop that holds one "
          "must take the same course on all devices of its group"};
}

}  // namespace

int64_t Rendezvous::Letter::burden() const {
  return copy ? std::max(size, kMinBurden) : kMaxBurden + 1;
}

Rendezvous::Rendezvous(std::shared_ptr<const DeviceGroup> device_group)
    : device_group_(std::move(device_group)), seats_(device_group_->devices.size()) {
  for (size_t position = 0; position < seats_.size(); ++position) {
    if (device_group_->devices[position]) seats_[position].inboxes.resize(seats_.size());
    seats_[position].is_absent = !device_group_->devices[position];
  }
}

void Rendezvous::exchange(int position, driver::Queue& queue, std::span<const Message> sends,
                          std::span<const Message> receives) {
  const Sorted out(*device_group_, position, sends);
  Sorted in(*device_group_, position, receives);
  Seat& seat = seats_[position];
  const Outcome outcome = outcome_of([&] {
    queue.finish();
    post(position, queue, out.local);
    std::unique_ptr<Network::Pending> pending;
    if (!out.remote.empty() || !in.remote.empty()) {
      pending = device_group_->network->start(*device_group_->devices[position], queue, out.remote,
                                              in.remote);
    }
    for (size_t i = 0; i < in.own.size(); ++i) {
      queue.copy(in.own[i].data, out.own.at(i).data, in.own[i].size);
    }
    collect(position, queue, std::move(in.local));
    if (pending) pending->wait();
    Lock lock(mutex_);
    while (seat.burden > kMaxBurden) wait_for_news(position, lock);
  });
  if (!outcome) return;
  outcome_of([&] { queue.finish(); });  // its copies to itself use the caller's memory
  // Nobody opens a letter after a failure, and lent memory must outlast those that are open.
  Lock lock(mutex_);
  fail_all(*outcome);
  seat.news_arrived.wait(lock, [&] { return seat.readers == 0; });
  throw Error(*outcome);
}

void Rendezvous::post(int position, driver::Queue& queue, std::span<const Message> sends) {
  Device& device = *device_group_->devices[position];
  MemoryPool& pinned = *device.pinned_memory().pool;
  std::list<Letter> letters;
  const Outcome failure = outcome_of([&] {
    const Message* copied = nullptr;
    std::shared_ptr<Block> copy;
    for (const Message& send : sends) {
      Letter& letter = letters.emplace_back(Letter{position, send.peer, send.data, send.size});
      if (send.host_can_access && send.size > kLargestCopiedMessage) continue;
      if (!send.host_can_access &&
          reads_directly(*device_group_->devices[send.peer], device, send.data)) {
        letter.owner = &device;
        continue;
      }
      const bool is_new = !copied || copied->data != send.data || copied->size != send.size;
      if (is_new) copy = std::make_shared<Block>(pinned.allocate(send.size));
      letter.copy = copy;
      letter.data = copy->data();
      if (is_new) queue.copy(copy->data(), send.data, send.size);
      copied = &send;
    }
  });
  queue.finish();  // also after a failure, before the copies return to their pool
  if (failure) throw Error(*failure);
  const Lock lock(mutex_);
  check_not_failed();
  while (!letters.empty()) {
    const Letter& letter = letters.front();
    std::list<Letter>& inbox = seats_[letter.receiver].inboxes[position];
    inbox.splice(inbox.end(), letters, letters.begin());
    seats_[position].burden += letter.burden();
    tell(letter.receiver);
  }
}

void Rendezvous::collect(int position, driver::Queue& queue, std::vector<Message> receives) {
  Lock lock(mutex_);
  while (!receives.empty()) {
    check_not_failed();
    std::list<Letter> opened;
    std::vector<Message> places;
    std::erase_if(receives, [&](const Message& receive) {
      std::list<Letter>& inbox = seats_[position].inboxes[receive.peer];
      if (inbox.empty()) return false;
      opened.splice(opened.end(), inbox, inbox.begin());
      places.push_back(receive);
      ++seats_[receive.peer].readers;
      return true;
    });
    if (opened.empty()) {
      wait_for_news(position, lock);
      continue;
    }
    lock.unlock();
    const Outcome copied = outcome_of([&] {
      auto place = places.begin();
      for (const Letter& letter : opened) {
        if (letter.size != place->size) throw disagreement();
        char* const destination = place++->data;
        if (letter.owner) {
          queue.copy_from(letter.owner->driver(), destination, letter.data, letter.size);
        } else {
          queue.copy(destination, letter.data, letter.size);
        }
      }
    });
    const Outcome finished = outcome_of([&] { queue.finish(); });
    lock.lock();
    for (const Letter& letter : opened) {
      Seat& sender = seats_[letter.sender];
      const bool may_be_waiting = failure_ || sender.burden > kMaxBurden;
      --sender.readers;
      sender.burden -= letter.burden();
      if (may_be_waiting) tell(letter.sender);
    }
    if (copied || finished) throw Error(copied ? *copied : *finished);
  }
}

void Rendezvous::wait_for_news(int position, Lock& lock) {
  check_not_failed();
  Seat& seat = seats_[position];
  const auto has_news = [&seat, seen = seat.news.load()] { return seat.news != seen; };
  lock.unlock();
  if (!spin_until(has_news, kPatience)) {
    // The peer may be waiting for other work on this device.
    const Stream::HostCall turn_given_up;
    Lock sleeping(mutex_);
    seat.is_asleep = !has_news();
    check_for_deadlock();
    seat.news_arrived.wait(sleeping, has_news);
  }
  lock.lock();
}

void Rendezvous::abandon(const Error& error) {
  Lock lock(mutex_);
  fail_all(error);
  lock.unlock();
  if (device_group_->network && std::ranges::count(device_group_->devices, nullptr) > 0) {
    device_group_->network->abandon(error);
  }
}

void Rendezvous::leave(int position, const Outcome& outcome) {
  if (outcome) abandon(*outcome);
  const Lock lock(mutex_);
  seats_[position].is_absent = true;
  check_for_deadlock();
}

void Rendezvous::check_not_failed() const {
  if (failure_) throw Error(*failure_);
}

void Rendezvous::tell(int position) {
  Seat& seat = seats_[position];
  ++seat.news;
  if (std::exchange(seat.is_asleep, false) || failure_) seat.news_arrived.notify_one();
}

void Rendezvous::fail_all(const Error& error) {
  if (failure_) return;
  failure_ = error;
  for (int position = 0; position < std::ssize(seats_); ++position) tell(position);
}

void Rendezvous::check_for_deadlock() {
  const auto is_stuck = [](const Seat& seat) { return seat.is_asleep || seat.is_absent; };
  if (std::ranges::any_of(seats_, &Seat::is_asleep) && std::ranges::all_of(seats_, is_stuck)) {
    fail_all(disagreement());
  }
}

}  // namespace jaxe::runtime
