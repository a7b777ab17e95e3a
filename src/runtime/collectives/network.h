// What collectives need in order to reach the devices of other processes: byte ranges that go from
// one device to another.
//
// Between one sender and one receiver, messages are matched in the order in which they are started.
// Both know the size, which is never zero. A device runs one launch with collectives at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/core/device.h"

namespace jaxe::runtime {

struct Message {
  int peer = 0;  // a global device id
  char* data = nullptr;
  int64_t size = 0;
  bool host_can_access = false;  // otherwise only the device's queue can
};

class Network {
 public:
  // Touches none of the messages' memory once it is destroyed.
  class Pending {
   public:
    virtual ~Pending() = default;
    // Returns when the sent memory may be overwritten and all that was received is in place.
    virtual void wait() = 0;
  };

  virtual ~Network() = default;

  // Does not wait for any peer. `queue` is idle, and lent until the result is destroyed. Is called
  // by the threads of several devices at once.
  virtual std::unique_ptr<Pending> start(Device& device, driver::Queue& queue,
                                         std::span<const Message> sends,
                                         std::span<const Message> receives) = 0;
  // A device has failed in a launch that it shares with other processes, which must not wait for
  // it.
  virtual void abandon(const Error& error) = 0;
};

}  // namespace jaxe::runtime
