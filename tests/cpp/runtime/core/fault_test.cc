// Makes each call of a driver fail in turn, while arrays are moved and a program is loaded and run.

#include <gtest/gtest.h>

#include <numeric>

#include "runtime/core/execution.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"
#include "runtime/driver/discovery.h"

namespace jaxe::runtime {
namespace {

// Counts calls, and fails one of them.
struct Fuse {
  void pass() {
    if (calls++ == failing) fail(ErrorCode::kInternal, "the injected failure");
  }

  std::atomic<int> calls = 0;
  int failing = -1;
};

struct FaultyQueue : driver::Queue {
  FaultyQueue(std::unique_ptr<driver::Queue> queue, Fuse& shared)
      : real(std::move(queue)), fuse(shared) {}

  void launch(const driver::Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
              int64_t group_size) override {
    fuse.pass();
    real->launch(kernel, arguments, group_count, group_size);
  }
  void copy(void* destination, const void* source, int64_t size) override {
    fuse.pass();
    real->copy(destination, source, size);
  }
  void finish() override {
    real->finish();
    fuse.pass();
  }
  void* native_handle() override { return real->native_handle(); }

  std::unique_ptr<driver::Queue> real;
  Fuse& fuse;
};

struct FaultyDevice : driver::Device, driver::Builder {
  const driver::DeviceInfo& info() const override { return real->info(); }
  driver::Builder& builder() override { return *this; }
  driver::NativeDevice native() override { return real->native(); }
  std::unique_ptr<driver::Queue> create_queue() override {
    fuse.pass();
    return std::make_unique<FaultyQueue>(real->create_queue(), fuse);
  }
  void* allocate(int64_t size, driver::MemoryKind kind) override {
    fuse.pass();
    ++allocations;
    return real->allocate(size, kind);
  }
  void release(void* base) override {
    --allocations;
    real->release(base);
  }
  std::optional<driver::Allocation> find_allocation(const void* pointer) const override {
    return real->find_allocation(pointer);
  }
  driver::Export export_memory(void* base) override { return real->export_memory(base); }
  void* import_memory(const driver::Export& from) override { return real->import_memory(from); }

  std::string binary_format() const override { return real->builder().binary_format(); }
  std::shared_ptr<const driver::Module> build(
      std::span<const driver::KernelSource> sources) override {
    fuse.pass();
    if (!built) built = real->builder().build(sources);
    return built;
  }
  std::shared_ptr<const driver::Module> load(std::string_view binary) override {
    return real->builder().load(binary);
  }

  std::shared_ptr<driver::Device> real;
  std::shared_ptr<const driver::Module> built;
  Fuse fuse;
  std::atomic<int> allocations = 0;
};

constexpr int64_t kCount = 64;
constexpr int64_t kBytes = kCount * sizeof(int32_t);
const Shape kShape = Shape::array(DType::kS32, {kCount});

// Doubles its donated argument twice, through a temporary.
std::shared_ptr<program::Program> make_program() {
  using Kind = program::Slot::Kind;
  const program::Slice array{0, 0, kBytes};
  const program::Slice temporary{1, 0, kBytes};
  const program::Sequence body = {{program::KernelThunk{0, {temporary, array}, kCount}},
                                  {program::CopyThunk{temporary, array}}};
  return std::make_shared<program::Program>(program::Program{
      .parameters = {{kShape, 0}},
      .results = {{kShape, 0}},
      .slots = {{Kind::kDonated, kBytes, 0}, {Kind::kTemporary, kBytes}},
      .constants = "unused",
      .kernels = {{"twice",
                   "__kernel void twice(__global int* to, __global const int* from) {"
                   "  to[get_group_id(0)] = 2 * from[get_group_id(0)]; }"}},
      .thunks = {{program::WhileThunk{.body = body, .trip_count = 2}}}});
}

void work_on(Device& device) {
  std::vector<int32_t> values(kCount);
  std::iota(values.begin(), values.end(), 0);
  const Dims strides = byte_strides(kShape);
  Buffer argument(kShape, copy_from_host(device.default_memory(), kShape, values.data(), strides));
  Buffer* const arguments[] = {&argument};
  const auto executable = std::make_shared<Executable>(device, make_program());
  const Buffer result(kShape, executable->start(executable->prepare(arguments, {})).outputs[0]);
  const Buffer moved(kShape, copy_to_space(result, device.memory_space("pinned_host")));
  const EventPtr copied = copy_to_host(moved, values.data(), strides);
  if (const Outcome& failure = copied->wait()) throw Error(*failure);
  for (int index = 0; index < kCount; ++index) ASSERT_EQ(values[index], 4 * index);
}

class Faults : public testing::TestWithParam<const char*> {};

TEST_P(Faults, EachIsReportedLeaksNothingAndSparesTheNextProgram) {
  const Settings settings{.target = GetParam()};
  const auto driver = std::make_shared<FaultyDevice>();
  driver->real = driver::open_devices(settings).front();
  for (int failing = 0;; ++failing) {
    SCOPED_TRACE(failing);
    ASSERT_EQ(driver->allocations, 0);
    Device device(0, driver, std::make_shared<KernelCache>(*driver, CachePlace()), settings);
    driver->fuse.calls = 0;
    driver->fuse.failing = failing;
    const Outcome outcome = outcome_of([&] { work_on(device); });
    for (Stream* stream : device.streams()) stream->wait_until_idle();
    if (driver->fuse.calls <= failing) {
      EXPECT_FALSE(outcome);
      EXPECT_GE(failing, 15);
      return;
    }
    ASSERT_TRUE(outcome);
    EXPECT_STREQ(outcome->what(), "the injected failure");
    for (const MemorySpace& space : device.memory_spaces())
      EXPECT_EQ(space.pool->stats().in_use, 0);
    work_on(device);
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, Faults, testing::Values("", "dg2"));

}  // namespace
}  // namespace jaxe::runtime
