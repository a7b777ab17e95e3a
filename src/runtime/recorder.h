// Records what the devices run, for profiles and timelines.
//
// While a recorder lives, an execution waits for each kernel, copy and custom call and times it on
// the host. That needs nothing from a driver, and on a GPU includes the latency of one launch.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "program/program.h"

namespace jaxe::runtime {

class Device;

using Clock = std::chrono::steady_clock;

// One thunk of a program on one device, or the program as a whole.
struct Activity {
  enum class Kind : uint8_t { kProgram, kKernel, kCopy, kCustomCall };

  Kind kind = Kind::kProgram;
  Device* device = nullptr;
  std::string program;
  std::string name;  // of the kernel or the handler
  std::string label;
  std::string source;
  int64_t flops = 0;  // of one call, as are the bytes
  int64_t bytes = 0;
  int64_t calls = 0;
  Clock::duration time{};
};

struct Interval {
  Clock::time_point start;
  Clock::time_point end;
};

struct Recording {
  struct Call {
    size_t activity = 0;
    Interval interval;
  };

  std::vector<Activity> activities;
  std::vector<Call> calls;  // in the order of their ends
  int64_t dropped_calls = 0;
};

class Recorder {
 public:
  // Calls beyond `most_calls` still count in their activities.
  explicit Recorder(size_t most_calls);
  Recorder(const Recorder&) = delete;
  ~Recorder();

  // Returns what has been recorded so far, and forgets it.
  Recording take();

  static bool any_is_live() { return live_count_.load(std::memory_order_relaxed) > 0; }
  // Tells every live recorder. A null thunk stands for the whole program.
  static void report(Device& device, const std::shared_ptr<const program::Program>& program,
                     const program::Thunk* thunk, Interval interval);

 private:
  struct Known {
    std::shared_ptr<const program::Program> program;  // so that no other takes its addresses
    size_t activity = 0;
  };

  static std::atomic<int> live_count_;

  const size_t most_calls_;
  Recording recording_;
  std::unordered_map<Device*, std::unordered_map<const void*, Known>> known_;
};

}  // namespace jaxe::runtime
