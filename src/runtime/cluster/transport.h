// One way in which bytes reach another process's devices. Nothing here waits for a peer.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/collectives/network.h"

namespace jaxe::cluster {

// A process's last word to the others.
struct Farewell {
  bool has_failed = false;  // otherwise all that it sent is good, and no more will come
  std::string reason;
};

// One message on its way. Touches none of the message's memory once it is destroyed.
class Passage {
 public:
  virtual ~Passage() = default;
  // Moves what it can, and returns whether that was anything.
  virtual bool advance() = 0;
  virtual bool is_done() const = 0;
};

class Transport {
 public:
  struct End {
    runtime::Device& device;
    driver::Queue& queue;
  };

  virtual ~Transport() = default;

  // A pair of devices has at most one passage in each direction at a time.
  virtual std::unique_ptr<Passage> send(End own, const runtime::Message& message) = 0;
  virtual std::unique_ptr<Passage> receive(End own, const runtime::Message& message) = 0;

  // Is called at most once with each value of `has_failed`.
  virtual void say(const Farewell& farewell) = 0;
  virtual std::optional<Farewell> farewell_of(int process) = 0;
};

[[noreturn]] inline void fail_as_mismatched(int sender, int receiver, int64_t expected) {
  fail(ErrorCode::kFailedPrecondition, "device ", receiver, " expected ", expected,
       " bytes from device ", sender,
       " and was sent another amount: all processes must run the same programs in the same order");
}

}  // namespace jaxe::cluster
