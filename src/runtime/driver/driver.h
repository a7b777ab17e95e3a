// The narrow interface between the runtime and a device's driver: memory, programs and queues.
// Every implementation passes the conformance suite in tests/cpp/runtime/driver.
//
// Failures raise Error. Everything may be used from any thread, but a queue by one at a time.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/hash.h"
#include "base/target.h"

namespace jaxe::driver {

enum class Backend : uint8_t { kOpenCl, kLevelZero };

// The host can always touch kHost and kShared, and kDevice only where the target says so. kShared
// moves to whichever side uses it.
enum class MemoryKind : uint8_t { kDevice, kHost, kShared };

struct Allocation {
  void* base = nullptr;
  int64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  bool is_imported = false;  // another process's, or another library's
};

// What another process needs to map an allocation. It must be sent the file, not its number.
struct Export {
  int descriptor = -1;
  int64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  std::array<char, 64> token{};       // for the vendor's API
  bool token_names_exporter = false;  // and is then valid in any process as it is
};

// GPUs address an allocation with 32 bits, unless the kernel was built for more.
constexpr int64_t kLargestSmallAllocation = int64_t{4095} << 20;

// OpenCL C that defines the kernel `name`, whose arguments are all pointers.
struct KernelSource {
  std::string_view name;
  std::string_view text;
  // Promises groups of one work-item, no local memory or sub-groups, and work-item queries only in
  // the kernel's own body. The CPU device then calls it as a function.
  bool plain_function = false;
  // An argument may be inside an allocation above kLargestSmallAllocation.
  bool large_allocations = false;
  bool large_registers = false;
  bool emulates_fp64 = false;
};

// Keeps its module alive.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // If so, a launch returns when it is done, and the tasks of Queue::run_on_host may launch it.
  virtual bool runs_on_calling_thread() const { return false; }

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
  // The sources agree in their last three flags, which are options of the whole build.
  virtual std::shared_ptr<const Module> build(std::span<const KernelSource> sources) = 0;
  // Drivers end the process on a damaged binary, so the caller must have checked it.
  virtual std::shared_ptr<const Module> load(std::string_view binary) = 0;
};

class Device;

// Runs commands in order. Their memory and kernels must stay alive until finish() returns.
class Queue {
 public:
  virtual ~Queue() = default;
  virtual void launch(const Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
                      int64_t group_size) = 0;
  // Each side is this device's memory or any host memory. They do not overlap.
  virtual void copy(void* destination, const void* source, int64_t size) = 0;
  // A copy out of the device memory of `owner`, which this device can reach or is. It goes to this
  // device's memory or its pinned memory, and is left to a copy engine where there is one.
  virtual void copy_from(Device& /*owner*/, void* destination, const void* source, int64_t size) {
    copy(destination, source, size);
  }
  // While this is on, all copies keep out of the way of other queues' kernels, where they can.
  virtual void spare_compute_engine(bool /*is_on*/) {}
  // Has the effect of `commands`, which only launches, and copies within the device's memory, on
  // this queue. Equal keys promise equal commands, so the queue may replay a recording instead.
  virtual void run_fixed(const Digest& /*key*/, const std::function<void()>& commands) {
    commands();
  }
  virtual void finish() = 0;
  // Calls `task`, which must not throw, for each number below `count`. A CPU's queue lends the
  // threads and the floating-point mode of its kernels.
  virtual void run_on_host(int64_t count, const std::function<void(int64_t)>& task) {
    for (int64_t number = 0; number < count; ++number) task(number);
  }
  // The vendor API's queue. Later commands are ordered after what the caller now puts on it.
  virtual void* native_handle() = 0;
};

struct DeviceInfo {
  std::string name;
  std::string vendor;
  std::string driver_version;
  Backend backend = Backend::kOpenCl;
  bool is_cpu = false;
  bool is_integrated = false;  // a GPU that shares the host's memory
  // The same in every process of the machine, whichever devices each of them sees.
  uint64_t node_id = 0;
  int64_t memory_bytes = 0;
  // Of an Intel GPU, else 0.
  int64_t clock_mhz = 0;
  int64_t vector_engines = 0;
  Target target;
};

// The vendor API's objects.
struct NativeDevice {
  void* platform = nullptr;  // a Level Zero driver
  void* device = nullptr;
  void* context = nullptr;
};

class Device {
 public:
  virtual ~Device() = default;
  virtual const DeviceInfo& info() const = 0;
  virtual Builder& builder() = 0;
  virtual std::unique_ptr<Queue> create_queue() = 0;
  virtual NativeDevice native() = 0;
  // Why a kernel that uses the feature must not even be built; empty if it may.
  virtual std::string feature_fault(Feature /*feature*/) { return ""; }

  // Whether the driver says that this GPU's copies can read the memory of the one with that
  // DeviceInfo::node_id. Some say so wrongly.
  virtual bool can_reach(uint64_t /*node_id*/) const { return false; }

  // Aligned to at least 64 bytes. Null when memory has run out.
  virtual void* allocate(int64_t size, MemoryKind kind) = 0;
  // The same, and can be exported whatever the settings say.
  virtual void* allocate_shareable(int64_t size, MemoryKind kind) { return allocate(size, kind); }
  virtual void release(void* base) = 0;
  // What all processes have left of a GPU's own memory, where that can be known.
  virtual std::optional<int64_t> free_bytes() const { return {}; }
  // Makes these bytes of another library's allocation usable like the device's own, for as long as
  // the result lives. Null if the device cannot reach them.
  virtual std::shared_ptr<void> borrow(void* /*data*/, int64_t /*size*/) { return nullptr; }
  // The allocation of this device that `pointer` is inside.
  virtual std::optional<Allocation> find_allocation(const void* pointer) const = 0;
  // What the vendor API calls `pointer`, for work that others put on a native queue.
  virtual void* native_address(void* pointer) const { return pointer; }

  // Asks the driver to keep the user's host memory resident, where it knows how.
  virtual void pin(void* /*base*/, int64_t /*size*/) {}
  virtual void unpin(void* /*base*/) {}

  // The descriptor stays the driver's, and is open until the allocation is released.
  virtual Export export_memory(void* base) = 0;
  // The caller keeps the descriptor open until it has released the result.
  virtual void* import_memory(const Export& exported) = 0;
};

}  // namespace jaxe::driver
