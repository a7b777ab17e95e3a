// Where the devices of one launch meet to pass each other bytes.
//
// A receiver copies with its own queue. The sender lends it the original, or leaves a copy in
// pinned memory if the receiver cannot reach the original, or if that is small and the host's.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/collectives/network.h"

namespace jaxe::runtime {

// The devices of a program, by position.
struct DeviceGroup {
  std::vector<int> ids;
  std::vector<Device*> devices;      // null for those of other processes
  std::shared_ptr<Network> network;  // reaches those
};

class Rendezvous {
 public:
  explicit Rendezvous(std::shared_ptr<const DeviceGroup> device_group);

  // Here a message's peer is a position, which may be the caller's own. Empty messages are skipped.
  // Raises the error of any device of the launch that has failed.
  void exchange(int position, driver::Queue& queue, std::span<const Message> sends,
                std::span<const Message> receives);
  // Fails all exchanges of the launch, also those that are waiting.
  void abandon(const Error& error);
  // Is called once for each of this process's devices, also if it never began.
  void leave(int position, const Outcome& outcome);

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Letter {
    int sender = 0;
    int receiver = 0;
    const char* data = nullptr;
    int64_t size = 0;
    std::shared_ptr<Block> copy;  // null if the sender's own memory is lent
    Device* owner = nullptr;      // of lent memory that the host cannot read

    // Its weight against the sender's limit on running ahead.
    int64_t burden() const;
  };

  struct Seat {
    std::vector<std::list<Letter>> inboxes;  // by sender
    int64_t burden = 0;                      // of its letters that have not been read to the end
    int readers = 0;                         // of its letters, at this moment
    bool is_asleep = false;                  // and has had no news since
    bool is_absent = false;                  // has left, or belongs to another process
    std::atomic<uint64_t> news = 0;
    std::condition_variable news_arrived;
  };

  void post(int position, driver::Queue& queue, std::span<const Message> sends);
  void collect(int position, driver::Queue& queue, std::vector<Message> receives);
  void wait_for_news(int position, Lock& lock);

  // These need the lock.
  void check_not_failed() const;
  void tell(int position);
  void fail_all(const Error& error);
  void check_for_deadlock();

  const std::shared_ptr<const DeviceGroup> device_group_;
  std::mutex mutex_;
  std::vector<Seat> seats_;
  Outcome failure_;
};

}  // namespace jaxe::runtime
