// The narrow interface between the runtime and a device's driver: memory, programs and queues.
// Every implementation passes the conformance suite in tests/cpp/driver.
//
// Failures raise Error. Everything may be used from any thread, but a queue by one at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.h"

namespace jaxe::driver {

// Kernels can use both kinds. The host can always touch kHost, and kDevice only where the target
// says so.
enum class MemoryKind : uint8_t { kDevice, kHost };

struct Allocation {
  void* base = nullptr;
  int64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  int descriptor = -1;  // of shareable memory: a file that maps it, owned by the driver
};

// OpenCL C that defines the kernel `name`, whose arguments are all pointers.
struct KernelSource {
  std::string_view name;
  std::string_view text;
  // Promises groups of one work-item, no local memory or sub-groups, and work-item queries only in
  // the kernel's own body. The CPU device then calls it as a function.
  bool plain_function = false;
};

// Keeps its module alive.
class Kernel {
 public:
  virtual ~Kernel() = default;

  std::string name;
  size_t argument_count = 0;
  int64_t local_memory_bytes = 0;
};

class Module {
 public:
  virtual ~Module() = default;
  // `source` is one of those that the module was built from.
  virtual std::shared_ptr<const Kernel> kernel(const KernelSource& source) const = 0;
  virtual std::string binary() const = 0;
};

// Makes modules, which run on every device that has this builder.
class Builder {
 public:
  virtual ~Builder() = default;
  // Equal for two builders only if they can load each other's binaries.
  virtual std::string binary_format() const = 0;
  virtual std::shared_ptr<const Module> build(std::span<const KernelSource> sources) = 0;
  // Drivers end the process on a damaged binary, so the caller must have checked it.
  virtual std::shared_ptr<const Module> load(std::string_view binary) = 0;
};

// Runs commands in order. Their memory and kernels must stay alive until finish() returns.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void launch(const Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
                      int64_t group_size) = 0;
  // Each side is this device's memory or any host memory. They do not overlap.
  virtual void copy(void* destination, const void* source, int64_t size) = 0;
  virtual void finish() = 0;
  // The vendor API's queue. Later commands are ordered after what the caller now puts on it.
  virtual void* native_handle() = 0;
};

struct DeviceInfo {
  std::string name;
  std::string vendor;
  std::string driver_version;
  bool is_cpu = false;
  int64_t memory_bytes = 0;
  Target target;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;
  virtual Builder& builder() = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;

  // Aligned to at least 64 bytes. Null when memory has run out.
  virtual void* allocate(int64_t size, MemoryKind kind) = 0;
  virtual void release(void* base) = 0;
  // The allocation of this device that `pointer` is inside.
  virtual std::optional<Allocation> find_allocation(const void* pointer) const = 0;
  // What the vendor API calls `pointer`, for work that others put on a native queue.
  virtual void* native_address(void* pointer) const { return pointer; }
};

}  // namespace jaxe::driver
