// A device with a queue and a few kernels, for the tests of all drivers.
#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "base/error.h"
#include "runtime/driver/driver.h"

namespace jaxe::driver {

using Numbers = std::vector<uint32_t>;

// Steps with different addends do not commute, so a wrong order shows.
constexpr KernelSource kStep{"step_all", R"(
kernel void step_all(global uint* x, global const uint* addend) {
  x[get_group_id(0)] = 3 * x[get_group_id(0)] + *addend;
})",
                             true};

inline Numbers counting(size_t count, uint32_t first = 0) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class Bench {
 public:
  explicit Bench(std::shared_ptr<Device> opened)
      : device(std::move(opened)), queue(device->create_queue()) {}
  Bench(const Bench&) = delete;

  ~Bench() {
    queue.reset();
    for (void* base : allocations_) device->release(base);
  }

  std::shared_ptr<const Kernel> build(const KernelSource& source) const {
    return device->builder().build({&source, 1})->kernel(source);
  }

  uint32_t* allocate(size_t count, MemoryKind kind = MemoryKind::kDevice) {
    return static_cast<uint32_t*>(allocations_.emplace_back(device->allocate(4 * count, kind)));
  }

  uint32_t* upload(const Numbers& numbers, MemoryKind kind = MemoryKind::kDevice) {
    uint32_t* data = allocate(numbers.size(), kind);
    queue->copy(data, numbers.data(), 4 * numbers.size());
    queue->finish();
    return data;
  }

  Numbers download(const void* data, size_t count) const {
    Numbers numbers(count);
    queue->copy(numbers.data(), data, 4 * count);
    queue->finish();
    return numbers;
  }

  void launch(const Kernel& kernel, const std::vector<void*>& arguments, int64_t group_count,
              int64_t group_size = 1) const {
    queue->launch(kernel, arguments, group_count, group_size);
  }

  std::shared_ptr<Device> device;
  std::unique_ptr<Queue> queue;

 private:
  std::vector<void*> allocations_;
};

template <typename Work>
void expect_error(const std::string& part, Work work) {
  try {
    work();
    ADD_FAILURE() << "no error that says: " << part;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
  }
}

}  // namespace jaxe::driver
