// Bounded queues of items between the host and running programs, one queue for each device. It is
// an infeed if the host puts the items in, and an outfeed if it takes them out.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "runtime/core/device.h"

namespace jaxe::runtime {

class Feed {
 public:
  using Seconds = std::chrono::duration<double>;
  using Parts = std::span<const std::span<char>>;

  // Returns the id by which programs name it. They wait for it no longer than `timeout`.
  static int64_t open(int64_t item_bytes, int64_t capacity, Seconds timeout);
  // Whoever waits for it fails, and so does whoever names it later.
  static void close(int64_t id);
  static std::shared_ptr<Feed> find(int64_t id);

  Feed(int64_t item_bytes, int64_t capacity, Seconds timeout)
      : item_bytes_(item_bytes), capacity_(capacity), timeout_(timeout) {}

  int64_t item_bytes() const { return item_bytes_; }

  // Puts in an item made of `parts`, or takes one out into them. False if that is still not
  // possible after `limit`.
  bool try_move(int device_id, bool puts, Parts parts, Seconds limit);
  // For a task of `device`, which gives up its turn while it waits.
  void move_for_program(Device& device, bool puts, Parts parts);

 private:
  const int64_t item_bytes_;
  const int64_t capacity_;
  const Seconds timeout_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, std::deque<std::string>> queues_;
  bool is_closed_ = false;
};

}  // namespace jaxe::runtime
