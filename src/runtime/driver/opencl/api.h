// The part of the OpenCL ABI that we call. Calls go through a vendor library's own dispatch table,
// which needs neither a loader nor headers, and leaves the process's other OpenCL users alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/driver/library.h"

namespace jaxe::driver::opencl {

using Handle = void*;
using Status = int32_t;
using Owned = OwnedHandle<Status>;

constexpr uint64_t kDeviceTypeCpu = 1 << 1;
constexpr uint64_t kDeviceTypeGpu = 1 << 2;
constexpr uint64_t kAnyDeviceType = 0xffffffff;
constexpr uint64_t kCorrectlyRoundedDivideSqrt = 1 << 7;

enum Query : uint32_t {
  kDeviceType = 0x1000,
  kDeviceVendorId = 0x1001,
  kDeviceMaxComputeUnits = 0x1002,
  kDeviceClockMhz = 0x100c,
  kDeviceMaxWorkGroupSize = 0x1004,
  kDeviceMaxAllocationSize = 0x1010,
  kDeviceMaxParameterSize = 0x1017,
  kDeviceSingleFpConfig = 0x101b,
  kDeviceGlobalMemorySize = 0x101f,
  kDeviceLocalMemorySize = 0x1023,
  kDeviceName = 0x102b,
  kDeviceVendor = 0x102c,
  kDriverVersion = 0x102d,
  kDeviceVersion = 0x102f,
  kDeviceExtensions = 0x1030,
  kDeviceDoubleFpConfig = 0x1032,
  kDeviceHostUnifiedMemory = 0x1035,
  kDeviceNativeFloatWidth = 0x103a,
  kDeviceSvmCapabilities = 0x1053,
  kDeviceUuid = 0x106a,
  kDeviceSubGroupSizes = 0x4108,
  kDevicePciId = 0x4251,
  kDeviceEusPerSubSlice = 0x4254,
  kDeviceThreadsPerEu = 0x4255,
  kProgramBinarySizes = 0x1165,
  kProgramBinaries = 0x1166,
  kProgramBuildLog = 0x1183,
  kKernelArgumentCount = 0x1191,
  kKernelLocalMemorySize = 0x11b2,
  kKernelPrivateMemorySize = 0x11b4,
};

struct Api {
  using GetInfo = Status (*)(Handle, uint32_t, size_t, void*, size_t*);
  using GetInfoOnDevice = Status (*)(Handle, Handle, uint32_t, size_t, void*, size_t*);
  using Action = Status (*)(Handle);
  using SetPointer = Status (*)(Handle kernel, uint32_t index, const void*);
  using Copy = Status (*)(Handle queue, uint32_t blocking, void* destination, const void* source,
                          size_t, uint32_t, const Handle*, Handle*);
  using AllocateOnDevice = void* (*)(Handle context, Handle device, const uint64_t* properties,
                                     size_t, uint32_t alignment, Status*);

  // Loads a vendor's library for good, and binds the functions of its first platform.
  explicit Api(const std::string& library);

  Handle platform = nullptr;
  Status (*get_device_ids)(Handle, uint64_t type, uint32_t, Handle*, uint32_t*);
  GetInfo get_device_info;
  Handle (*create_context)(const intptr_t*, uint32_t, const Handle*, void*, void*, Status*);
  Handle (*create_queue)(Handle context, Handle device, const uint64_t*, Status*);
  Action release_queue;
  Action finish;
  Handle (*create_program_with_source)(Handle, uint32_t, const char**, const size_t*, Status*);
  Handle (*create_program_with_binary)(Handle, uint32_t, const Handle*, const size_t*, const char**,
                                       Status*, Status*);
  Status (*build_program)(Handle, uint32_t, const Handle*, const char*, void*, void*);
  GetInfo get_program_info;
  GetInfoOnDevice get_program_build_info;
  Action release_program;
  Handle (*create_kernel)(Handle, const char*, Status*);
  GetInfo get_kernel_info;
  GetInfoOnDevice get_kernel_work_group_info;
  Action release_kernel;
  Status (*enqueue_kernel)(Handle queue, Handle kernel, uint32_t rank, const size_t* offset,
                           const size_t* global, const size_t* local, uint32_t, const Handle*,
                           Handle*);
  void* (*svm_allocate)(Handle context, uint64_t flags, size_t, uint32_t alignment);
  void (*svm_free)(Handle context, void*);
  Copy svm_copy;
  SetPointer svm_set_argument;
  // Intel's extensions; null where they are missing.
  AllocateOnDevice usm_allocate_device;
  AllocateOnDevice usm_allocate_shared;
  void* (*usm_allocate_host)(Handle context, const uint64_t*, size_t, uint32_t, Status*);
  Status (*usm_free)(Handle context, void*);
  Copy usm_copy;
  SetPointer usm_set_argument;
  Status (*get_function_pointer)(Handle device, Handle program, const char*, uint64_t*);
};

void check(Status status, std::string_view action);

// The answer of a clGet*Info function; `subject` is its arguments up to the query.
template <typename Value, typename Function, typename... Subject>
Value query(Function function, Subject... subject) {
  Value value{};
  check(function(subject..., sizeof value, &value, nullptr), "answer a query");
  return value;
}

// The same for a list or a text, which is empty where the driver has no answer.
template <typename List, typename Function, typename... Subject>
List query_list(Function function, Subject... subject) {
  size_t size = 0;
  if (function(subject..., 0, nullptr, &size) != 0) return {};
  List list;
  list.resize(size / sizeof(list[0]));
  check(function(subject..., size, list.data(), nullptr), "answer a query");
  while (!list.empty() && list.back() == 0) list.pop_back();
  return list;
}

}  // namespace jaxe::driver::opencl
