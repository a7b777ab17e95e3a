#include "runtime/ffi/invocation.h"

#include <gtest/gtest.h>

namespace jaxe::runtime::ffi {
namespace {

// Like the drivers' queues, it waits only if it knows that there may be work.
struct LazyQueue : driver::Queue {
  void launch(const driver::Kernel& /*kernel*/, std::span<void* const> /*arguments*/,
              int64_t /*group_count*/, int64_t /*group_size*/) override {}
  void copy(void* /*destination*/, const void* /*source*/, int64_t /*size*/) override {}
  void finish() override { may_have_work = false; }
  void* native_handle() override {
    may_have_work = true;
    return this;
  }

  bool may_have_work = false;
};

TEST(Invocation, AwaitsNativeWorkThatComesAfterScratchMemoryIsFreed) {
  const auto devices = open_devices({});
  const program::CustomCallThunk thunk{.target = "dce_sink"};
  const CallSite site(*devices[0], thunk);
  LazyQueue queue;
  ExecutionContext context;
  Invocation invocation(site, {1, &queue, &context});
  invocation.user_data(kNativeQueueTypeId);
  invocation.free_scratch(invocation.allocate_scratch(100, 64));
  EXPECT_TRUE(queue.may_have_work);
}

}  // namespace
}  // namespace jaxe::runtime::ffi
