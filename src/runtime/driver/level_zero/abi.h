// The structures and constants of the Level Zero 1.3 ABI that we use, so that building jaxe needs
// no headers. The tests' stand-in for the loader is built with the real ones.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace jaxe::driver::level_zero {

using Handle = void*;
using Result = uint32_t;

constexpr Result kNotReady = 1;
constexpr Result kDeviceLost = 0x70000001;
constexpr Result kOutOfHostMemory = 0x70000002;
constexpr Result kOutOfDeviceMemory = 0x70000003;
constexpr Result kBuildFailure = 0x70000004;
constexpr Result kLinkFailure = 0x70000005;
constexpr Result kDeviceRequiresReset = 0x70000006;
constexpr Result kUnsupportedSize = 0x78000009;

constexpr uint32_t kDriverHandle = 0;  // among the loader's kinds of handles

constexpr uint32_t api_version(uint32_t major, uint32_t minor) { return major << 16 | minor; }

template <uint32_t kType>
struct Header {
  uint32_t type = kType;
  const void* next = nullptr;
};

struct DriverProperties {
  Header<0x1> header;
  char uuid[16];
  uint32_t version;
};

struct DeviceProperties {
  static constexpr uint32_t kGpu = 1;
  static constexpr uint32_t kIntegrated = 1 << 0;

  Header<0x3> header;
  uint32_t type;
  uint32_t vendor_id;
  uint32_t device_id;
  uint32_t flags;
  uint32_t tile;
  uint32_t clock_rate;
  uint64_t max_allocation_bytes;
  uint32_t max_contexts;
  uint32_t max_priority;
  uint32_t threads_per_eu;
  uint32_t eu_width;
  uint32_t eus_per_sub_slice;
  uint32_t sub_slices_per_slice;
  uint32_t slices;
  uint64_t timer_resolution;
  uint32_t timestamp_bits[2];
  char uuid[16];
  char name[256];
};

// An extension of DeviceProperties, since 2025. It counts what all processes use.
struct UsableMemory {
  Header<0x20041> header;
  uint64_t bytes = 0;
};

struct ComputeProperties {
  Header<0x4> header;
  uint32_t max_total_group_size;
  uint32_t max_group_size[3];
  uint32_t max_group_count[3];
  uint32_t local_memory_bytes;
  uint32_t sub_group_size_count;
  uint32_t sub_group_sizes[8];
};

struct ModuleProperties {
  static constexpr uint32_t kFp64 = 1 << 1;

  Header<0x5> header;
  uint32_t spirv_version;
  uint32_t flags;
  uint32_t fp16_flags;
  uint32_t fp32_flags;
  uint32_t fp64_flags;
  uint32_t max_argument_bytes;
  uint32_t printf_bytes;
  char native_format[16];
};

// Intel's extensions of ModuleProperties. A driver that does not know one leaves it as it is.
struct RegisterFileProperties {
  Header<0x30010> header;
  uint32_t count = 0;
  uint32_t* sizes = nullptr;
};

struct DotProductProperties {
  static constexpr uint32_t kDp4a = 1 << 0;
  static constexpr uint32_t kDpas = 1 << 1;

  Header<0x30013> header;
  uint32_t flags = 0;
};

struct EngineProperties {
  static constexpr uint32_t kCompute = 1 << 0;
  static constexpr uint32_t kCopy = 1 << 1;

  Header<0x6> header;
  uint32_t flags;
  size_t max_fill_pattern;
  uint32_t queue_count;
};

struct MemoryProperties {
  Header<0x7> header;
  uint32_t flags;
  uint32_t clock_rate;
  uint32_t bus_width;
  uint64_t bytes;
  char name[256];
};

struct AllocationProperties {
  enum Type : uint32_t { kUnknown, kHost, kDevice, kShared };

  Header<0x17> header;
  Type type = kUnknown;
  uint64_t id = 0;
  uint64_t page_bytes = 0;
};

struct KernelProperties {
  Header<0x1e> header;
  uint32_t argument_count;
  uint32_t required_group_size[3];
  uint32_t sub_group_facts[4];
  uint32_t local_bytes;
  uint32_t private_bytes;
  uint32_t spill_bytes;
  char uuid[32];
};

struct ContextDescription {
  Header<0xd> header;
  uint32_t flags = 0;
};

struct QueueDescription {
  static constexpr uint32_t kInOrder = 1 << 1;
  static constexpr uint32_t kAsynchronous = 2;

  Header<0xe> header;
  uint32_t engine = 0;
  uint32_t index = 0;
  uint32_t flags = 0;
  uint32_t mode = kAsynchronous;
  uint32_t priority = 0;
};

struct ListDescription {
  Header<0xf> header;
  uint32_t engine = 0;
  uint32_t flags = 0;
};

struct EventPoolDescription {
  static constexpr uint32_t kHostVisible = 1 << 0;

  Header<0x10> header;
  uint32_t flags = kHostVisible;
  uint32_t count = 0;
};

struct EventDescription {
  static constexpr uint32_t kHostScope = 1 << 2;

  Header<0x11> header;
  uint32_t index = 0;
  uint32_t signal_scope = kHostScope;
  uint32_t wait_scope = kHostScope;
};

struct DeviceMemoryDescription {
  Header<0x15> header;
  uint32_t flags = 0;
  uint32_t memory = 0;
};

struct HostMemoryDescription {
  Header<0x16> header;
  uint32_t flags = 0;
};

struct RelaxedLimits {
  static constexpr uint32_t kAnySize = 1 << 0;

  Header<0x20001> header;
  uint32_t flags = kAnySize;
};

struct ModuleDescription {
  enum Format : uint32_t { kSpirv, kNative };

  Header<0x1b> header;
  Format format = kSpirv;
  size_t size = 0;
  const char* data = nullptr;
  const char* options = "";
  const void* constants = nullptr;
};

struct KernelDescription {
  Header<0x1d> header;
  uint32_t flags = 0;
  const char* name = nullptr;
};

struct GroupCount {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

using IpcHandle = std::array<char, 64>;

// The specification leaves a handle opaque. This is how Intel's drivers for Linux begin one.
struct [[gnu::packed]] IpcContents {
  int32_t descriptor;
  uint32_t unused;
  uint64_t pool_offset;
  // Those that fetch the descriptor from the exporter themselves go on like this. The others have
  // only `is_host`, in the first byte of `exporter`.
  uint32_t exporter;
  uint8_t handle_type;
  uint8_t is_host;
};

}  // namespace jaxe::driver::level_zero
