// Records what the devices run, for profiles and timelines.
//
// While a profiler lives, an execution waits for each kernel, copy and custom call and times it on
// the host. That needs nothing from a driver, and on a GPU includes the latency of one launch.
// An exchange that ends later still runs beside them, and the wait at its end counts apart.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "program/program.h"

namespace jaxe::runtime {

class Device;

using Clock = std::chrono::steady_clock;

// One thunk of a program on one device, the program as a whole, or a transfer.
struct Activity {
  enum class Kind : uint8_t { kProgram, kKernel, kCopy, kCustomCall, kExchange, kWait, kTransfer };

  Kind kind = Kind::kProgram;
  Device* device = nullptr;
  int device_id = 0;  // outlives the device
  std::string program;
  std::string name;  // of the kernel, the handler or the program
  std::string label;
  std::string source;
  int64_t flops = 0;  // of one call, as are the bytes
  int64_t bytes = 0;
  double relative_peak = 1;  // of its arithmetic, over float32's
  bool overlaps_kernels = false;
  int64_t calls = 0;
  Clock::duration time{};
};

// Control flow is none: only what it runs. A loop that runs in parallel is reported whole, though.
bool is_activity(const program::Thunk& thunk);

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

class Profiler {
 public:
  // Calls beyond `max_calls` still count in their activities.
  explicit Profiler(size_t max_calls);
  Profiler(const Profiler&) = delete;
  ~Profiler();

  // Returns what has been recorded so far, and forgets it.
  Recording take();

  static bool any_is_live() { return live_count_.load(std::memory_order_relaxed) > 0; }
  // Tells every live profiler. A null thunk stands for the whole program.
  static void report(Device& device, const std::shared_ptr<const program::Program>& program,
                     const program::Thunk* thunk, Interval interval);

  // Reports the time that it lives as a transfer.
  class Transfer {
   public:
    Transfer(Device& device, const char* direction, int64_t bytes);
    Transfer(const Transfer&) = delete;
    ~Transfer();

   private:
    Device& device_;
    const char* direction_;
    int64_t bytes_;
    std::optional<Clock::time_point> start_;
  };

 private:
  // A thunk, a program, or a transfer's direction and size.
  using Key = std::tuple<Device*, const void*, int64_t>;

  struct Known {
    size_t activity = 0;
    std::shared_ptr<const void> owner;  // so that nothing else takes the address in the key
  };

  template <typename Describe>
  static void report(const Key& key, const std::shared_ptr<const void>& owner, Interval interval,
                     Describe describe);

  static std::atomic<int> live_count_;

  const size_t max_calls_;
  Recording recording_;
  std::map<Key, Known> known_;
};

}  // namespace jaxe::runtime
