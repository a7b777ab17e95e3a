// What every driver must do. The environment chooses the device: see ../level_zero/CMakeLists.txt.

#include <thread>

#include "bench.h"
#include "runtime/driver/discovery.h"
#include "runtime/driver/opencl/search.h"

namespace jaxe::driver {
namespace {

constexpr MemoryKind kKinds[] = {MemoryKind::kDevice, MemoryKind::kHost, MemoryKind::kShared};

std::shared_ptr<Device> chosen_device() {
  Settings settings = Settings::from_environment();
  settings.tests_direct_calls = false;
  if (std::getenv("WITHOUT_DIRECT_CALLS")) {
    return opencl::cpu_platform()->open_device(
        {.shareable_memory = settings.shareable_memory, .direct_calls = false});
  }
  if (const char* prefix = std::getenv("VIRTUAL_ENV"); settings.opencl_driver == "libintelocl.so") {
    settings.opencl_driver.insert(0, prefix ? concat(prefix, "/lib/") : "");
  }
  return open_devices(settings).front();
}

class Conformance : public testing::Test, public Bench {
 protected:
  Conformance() : Bench(chosen_device()) {}

  const Kernel& step() const {
    static const auto* const kernel = new std::shared_ptr(build(kStep));
    return **kernel;
  }

  const Target& target = device->info().target;
};

TEST_F(Conformance, DescribesItself) {
  EXPECT_FALSE(device->info().name.empty());
  EXPECT_GT(device->info().memory_bytes, 1 << 20);
  EXPECT_GE(target.compute_units, 1);
  EXPECT_GE(target.max_work_group_size, 256);
  EXPECT_GE(target.max_argument_bytes, 1024);
  EXPECT_TRUE(target.host_can_access_memory || target.resident_work_items > 0);
  EXPECT_TRUE(std::is_sorted(target.sub_group_sizes.begin(), target.sub_group_sizes.end()));
  EXPECT_NE(device->native().context, nullptr);
}

TEST_F(Conformance, FindsAllocationsFromInteriorPointers) {
  for (const MemoryKind kind : kKinds) {
    char* base = static_cast<char*>(device->allocate(1000, kind));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(base) % 64, 0);
    const auto found = device->find_allocation(base + 999);
    ASSERT_TRUE(found);
    EXPECT_EQ(found->base, base);
    EXPECT_EQ(found->size, 1000);
    EXPECT_EQ(found->kind, kind);
    EXPECT_FALSE(device->find_allocation(base + 1000));
    device->release(base);
    EXPECT_FALSE(device->find_allocation(base));
    expect_error("not an allocation", [&] { device->release(base); });
  }
}

TEST_F(Conformance, RecoversFromRunningOutOfMemory) {
  EXPECT_EQ(device->allocate(int64_t{1} << 50, MemoryKind::kDevice), nullptr);
  EXPECT_EQ(download(upload({7}), 1), Numbers{7});
}

TEST_F(Conformance, CopiesBetweenAllKindsInOrder) {
  for (const size_t count : {1, 1000, 1'300'001}) {
    const Numbers numbers = counting(count, 5);
    const void* source = numbers.data();
    for (const int kind : {0, 0, 1, 1, 2, 2, 0, 2, 1, 0}) {
      uint32_t* destination = allocate(count + 1, kKinds[kind]) + 1;
      queue->copy(destination, source, 4 * count);
      source = destination;
    }
    queue->copy(const_cast<void*>(source), numbers.data(), 0);
    EXPECT_EQ(download(source, count), numbers);
  }
}

TEST_F(Conformance, OrdersKernelsAndCopies) {
  constexpr size_t kCount = 70'000;  // enough for a copy engine
  uint32_t* addends = upload(counting(4));
  uint32_t* x = allocate(kCount);
  uint32_t* pinned = allocate(kCount, MemoryKind::kHost);
  Numbers expected = counting(kCount);
  const Numbers first = expected;
  queue->copy(x, first.data(), 4 * kCount);
  for (uint32_t turn = 0; turn < 4; ++turn) {
    launch(step(), {x, addends + turn}, kCount);
    for (uint32_t& value : expected) value = 3 * value + turn;
    if (turn != 1) continue;
    queue->copy(pinned, x, 4 * kCount);
    queue->copy(x, pinned, 4 * kCount);
  }
  EXPECT_EQ(download(x, kCount), expected);
}

TEST_F(Conformance, KernelsUseHostAndSharedMemory) {
  uint32_t* x = allocate(1, MemoryKind::kHost);
  uint32_t* addend = allocate(1, MemoryKind::kShared);
  *x = 2;
  *addend = 1;
  launch(step(), {x, addend}, 1);
  launch(step(), {x, addend}, 0);
  queue->finish();
  EXPECT_EQ(*x, 7);
}

TEST_F(Conformance, RunsGroupsWithLocalMemoryAndBarriers) {
  const auto kernel = build({"mirror", R"(
    kernel __attribute__((reqd_work_group_size(64, 1, 1))) void mirror(global uint* x) {
      local uint tile[64];
      tile[get_local_id(0)] = x[get_global_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      x[get_global_id(0)] = tile[63 - get_local_id(0)];
    })"});
  uint32_t* x = upload(counting(192));
  launch(*kernel, {x}, 3, 64);
  Numbers expected = counting(192);
  for (uint32_t& value : expected) value ^= 63;
  EXPECT_EQ(download(x, 192), expected);
}

TEST_F(Conformance, RunsEachSubGroupSizeThatItLists) {
  for (const int size : target.sub_group_sizes) {
    if (size < 8 || size > 32) continue;  // no GPU has these
    const std::string text =
        concat("kernel __attribute__((intel_reqd_sub_group_size(", size, R"())) 
      void total(global uint* x) { x[get_global_id(0)] = sub_group_reduce_add(1u); })");
    const auto kernel = build({"total", text});
    uint32_t* x = allocate(64);
    launch(*kernel, {x}, 1, 64);
    EXPECT_EQ(download(x, 64), Numbers(64, size));
  }
}

TEST_F(Conformance, GivesACpuKernelAsMuchPrivateMemoryAsItDeclares) {
  // No GPU has room for more than a few pages.
  const bool is_roomy = target.host_can_access_memory && !std::getenv("WITHOUT_DIRECT_CALLS");
  const uint32_t count = is_roomy ? 10'000'000 : 1000;
  const std::string text = concat("#define N ", count, R"(
    kernel void recall(global uint* x) {
      uint table[N];
      for (uint i = 0; i < N; ++i) table[i] = i ^ x[1];
      x[0] = table[x[0]];
    })");
  const auto kernel = build({"recall", text, true});
  uint32_t* x = upload({count - 1, 1});
  launch(*kernel, {x}, 1);
  EXPECT_EQ(download(x, 1), Numbers{count - 2});
}

TEST_F(Conformance, LoadsItsOwnBinaries) {
  const KernelSource sources[] = {{"other", "kernel void other(global uint* x) { *x = 5; }"},
                                  kStep};
  const auto module = device->builder().load(device->builder().build(sources)->binary());
  const auto other = module->kernel(sources[0]);
  const auto stepper = module->kernel(kStep);
  uint32_t* x = upload({0, 2});
  launch(*other, {x}, 1);
  launch(*stepper, {x, x + 1}, 1);
  EXPECT_EQ(download(x, 1), Numbers{17});
}

TEST_F(Conformance, ReportsBadSourcesAndLaunches) {
  expect_error("no_such_name", [&] { build({"bad", "kernel void bad() { no_such_name = 1; }"}); });
  uint32_t* x = upload({1});
  expect_error("takes 2 arguments", [&] { launch(step(), {x}, 1); });
  if (!target.host_can_access_memory) {
    expect_error("work-items in a group", [&] { launch(step(), {x, x}, 1, 1 << 20); });
    expect_error("groups", [&] { launch(step(), {x, x}, int64_t{1} << 33); });
  }
  launch(step(), {x, x}, 1);
  EXPECT_EQ(download(x, 1), Numbers{4});
}

TEST_F(Conformance, FixedRunsKeepTheirPlaceAmongOtherCommands) {
  uint32_t* addends = upload(counting(8));
  uint32_t* x = upload({1, 0});
  uint32_t expected = 1;
  for (const uint32_t turn : {0, 1, 0, 0, 1, 0, 7, 1, 7, 7, 0}) {
    const auto commands = [&] {
      launch(step(), {x, addends + turn}, 1);
      queue->copy(x + 1, x, 4);
      launch(step(), {x, x + 1}, 1);
    };
    turn == 7 ? commands() : queue->run_fixed({turn}, commands);
    expected = 4 * (3 * expected + turn);
  }
  EXPECT_EQ(download(x, 1), Numbers{expected});
}

TEST_F(Conformance, ThreadsShareAKernelAndTransferAtOnce) {
  const Kernel& kernel = step();
  std::vector<std::jthread> threads;
  for (uint32_t seat = 0; seat < 4; ++seat) {
    threads.emplace_back([&, seat] {
      Bench own(device);
      for (uint32_t turn = 0; turn < 20; ++turn) {
        uint32_t* x = own.upload({turn, seat});
        own.launch(kernel, {x, x + 1}, 1);
        EXPECT_EQ(own.download(x, 1), Numbers{3 * turn + seat});
      }
    });
  }
}

TEST_F(Conformance, SharesMemoryOrSaysWhyNot) {
  const DeviceInfo& info = device->info();
  uint32_t* x = upload({1, 2});
  if (info.backend == Backend::kOpenCl && !Settings::from_environment().shareable_memory) {
    return expect_error(info.is_cpu ? "JAXE_SHAREABLE_MEMORY" : "Level Zero",
                        [&] { device->export_memory(x); });
  }
  auto* twin = static_cast<uint32_t*>(device->import_memory(device->export_memory(x)));
  EXPECT_NE(twin, x);
  EXPECT_TRUE(device->find_allocation(twin + 1)->is_imported);
  launch(step(), {twin, twin + 1}, 1);
  EXPECT_EQ(download(x, 2), (Numbers{5, 2}));
  device->release(twin);
}

}  // namespace
}  // namespace jaxe::driver
