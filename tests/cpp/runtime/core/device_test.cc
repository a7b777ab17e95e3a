#include "runtime/core/device.h"

#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"

namespace jaxe::runtime {
namespace {

constexpr int64_t kMiB = 1 << 20;

// Keeps its stream, and some memory, until `release` is ready.
struct Blocker : Task {
  explicit Blocker(EventPtr until, Block memory = {})
      : release(std::move(until)), held(std::move(memory)) {}
  void run() override { release->wait(); }

  EventPtr release;
  Block held;
};

TEST(Device, CopiesWhileAProgramRuns) {
  const auto devices = open_devices({.cpu_devices = 2, .target = "dg2"});
  const auto release = std::make_shared<Event>();
  for (const auto& device : devices) device->stream().submit(std::make_unique<Blocker>(release));
  std::vector<int32_t> sent(kMiB);
  std::iota(sent.begin(), sent.end(), 0);
  const Shape shape = Shape::array(DType::kS32, {kMiB});
  const Dims strides = byte_strides(shape);
  const Buffer first(shape,
                     copy_from_host(devices[0]->default_memory(), shape, sent.data(), strides));
  const Buffer second(shape, copy_to_space(first, devices[1]->default_memory()));
  std::vector<int32_t> received(kMiB);
  EXPECT_FALSE(copy_to_host(second, received.data(), strides)->wait());
  EXPECT_TRUE(received == sent);
  release->complete({});
}

TEST(Device, RefusesABlockingCallOnTheCallersThreadWhenChecking) {
  const auto devices = open_devices({.target = "dg2"});
  int calls = 0;
  const auto work = [&](driver::Queue&) { ++calls; };
  EXPECT_THROW(devices[0]->with_queue(work), Error);
  devices[0]->run_and_wait(work);
  EXPECT_EQ(calls, 1);
}

TEST(Device, WaitsForPendingFreesBeforeItRunsOutOfMemory) {
  const auto devices = open_devices({.memory_limit = 8 * kMiB});
  MemoryPool& pool = *devices[0]->default_memory().pool;
  const auto release = std::make_shared<Event>();
  devices[0]->stream().submit(std::make_unique<Blocker>(release, pool.allocate(6 * kMiB)));
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    release->complete({});
  });
  const Block second = pool.allocate(6 * kMiB);
  EXPECT_TRUE(release->is_ready());
  EXPECT_THROW(pool.allocate(6 * kMiB), Error);
}

}  // namespace
}  // namespace jaxe::runtime
