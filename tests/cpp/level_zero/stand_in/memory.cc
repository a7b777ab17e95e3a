// The stand-in's allocations. Device memory has addresses that the host faults on.

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <utility>

#include "base/text.h"
#include "stand_in.h"

using namespace stand_in;
using jaxe::driver::Export;
using jaxe::driver::MemoryKind;

namespace {

// The older drivers' handle has `is_host` in place of `exporter`, and nothing after it.
struct [[gnu::packed]] IpcContents {
  int64_t descriptor;
  int64_t pool_offset;
  int32_t exporter;
  uint8_t handle_type;
  uint8_t is_host;
  // The stand-in's own.
  int64_t size;
  MemoryKind kind;
  int card;
  int tile;
};

std::string ipc_mode() { return variable("STAND_IN_IPC"); }

ze_result_t keep(ze_context_handle_t context, ze_device_handle_t device, void* base,
                 void** answer) {
  if (!base) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  *answer = base;
  state().allocations[base] = {context, device,
                               static_cast<uint64_t>(++state().counts["allocations"])};
  return ZE_RESULT_SUCCESS;
}

void close_descriptor(Allocated& allocated) {
  if (allocated.descriptor < 0) return;
  require(close(std::exchange(allocated.descriptor, -1)) == 0,
          "the driver's descriptor is not the caller's to close");
}

ze_result_t allocate(ze_context_handle_t context, ze_device_handle_t device, const void* extension,
                     size_t size, MemoryKind kind, void** answer) {
  const auto* limits = static_cast<const ze_relaxed_allocation_limits_exp_desc_t*>(extension);
  const bool relaxed = limits &&
                       limits->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC &&
                       limits->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  if (size == 0 || (size > jaxe::driver::kLargestSmallAllocation && !relaxed)) {
    return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  }
  const auto held = lock();
  return keep(context, device, context->cpu->allocate(size, kind), answer);
}

ze_result_t release(ze_context_handle_t context, void* base, bool is_imported) {
  const auto held = lock();
  auto entry = state().allocations.extract(base);
  require(entry && entry.mapped().context == context, "only a context's own memory can be freed");
  close_descriptor(entry.mapped());
  require(context->cpu->find_allocation(base)->is_imported == is_imported,
          "a mapping is closed, and an allocation freed");
  context->cpu->release(base);
  return ZE_RESULT_SUCCESS;
}

}  // namespace

uint64_t _ze_context_handle_t::serial_of(const void* pointer, int64_t size) const {
  const auto allocation = cpu->find_allocation(pointer);
  const auto entry =
      allocation ? state().allocations.find(allocation->base) : state().allocations.end();
  require(entry != state().allocations.end() &&
              (entry->second.context == this || !entry->second.device ||
               entry->second.device == device),
          "a command's memory must be accessible by the device");
  require(static_cast<const char*>(pointer) + size <=
              static_cast<char*>(allocation->base) + allocation->size,
          "a copy must stay inside its allocation");
  return entry->second.serial;
}

ze_device_handle_t stand_in::home_of(ze_context_handle_t context, const void* pointer) {
  return state().allocations.at(context->cpu->find_allocation(pointer)->base).home;
}

bool stand_in::can_back_memory() {
  const std::string mib = variable("STAND_IN_BACKED_MIB");
  if (mib.empty()) return true;
  int64_t bytes = 0;
  for (const auto& [base, allocated] : state().allocations)
    bytes += allocated.device ? allocated.context->cpu->find_allocation(base)->size : 0;
  return bytes <= std::stoll(mib) << 20;
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context,
                             const ze_device_mem_alloc_desc_t* description, size_t size, size_t,
                             ze_device_handle_t device, void** base) {
  require_type(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  return allocate(context, device, description->pNext, size, MemoryKind::kDevice, base);
}

ze_result_t zeMemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* description,
                           size_t size, size_t, void** base) {
  require_type(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  return allocate(context, nullptr, description->pNext, size, MemoryKind::kHost, base);
}

ze_result_t zeMemAllocShared(ze_context_handle_t context,
                             const ze_device_mem_alloc_desc_t* description,
                             const ze_host_mem_alloc_desc_t*, size_t size, size_t,
                             ze_device_handle_t device, void** base) {
  return allocate(context, device, description->pNext, size, MemoryKind::kShared, base);
}

ze_result_t zeMemFree(ze_context_handle_t context, void* base) {
  return release(context, base, false);
}

ze_result_t zeMemGetAllocProperties(ze_context_handle_t context, const void* pointer,
                                    ze_memory_allocation_properties_t* properties,
                                    ze_device_handle_t* device) {
  require_type(properties, ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES);
  constexpr ze_memory_type_t kTypes[] = {ZE_MEMORY_TYPE_DEVICE, ZE_MEMORY_TYPE_HOST,
                                         ZE_MEMORY_TYPE_SHARED};
  const auto held = lock();
  const auto allocation = context->cpu->find_allocation(pointer);
  properties->type =
      allocation ? kTypes[static_cast<int>(allocation->kind)] : ZE_MEMORY_TYPE_UNKNOWN;
  if (allocation) *device = state().allocations.at(allocation->base).device;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemGetAddressRange(ze_context_handle_t context, const void* pointer, void** base,
                                 size_t* size) {
  const auto allocation = context->cpu->find_allocation(pointer);
  if (!allocation) return ZE_RESULT_ERROR_UNKNOWN;
  *base = allocation->base;
  *size = allocation->size;
  return ZE_RESULT_SUCCESS;
}

// As with Intel's old drivers, the descriptor is by default the caller's to close, and means
// nothing to another process.
ze_result_t zeMemGetIpcHandle(ze_context_handle_t context, const void* base,
                              ze_ipc_mem_handle_t* handle) {
  const Export exported = context->cpu->export_memory(const_cast<void*>(base));
  const int descriptor = fcntl(exported.descriptor, F_DUPFD_CLOEXEC, 0);
  const bool is_host = exported.kind == MemoryKind::kHost;
  const bool fetches = ipc_mode() == "fetch";
  const auto held = lock();
  ze_device_handle_t home = home_of(context, base);
  const IpcContents contents{.descriptor = descriptor,
                             .exporter = fetches ? getpid() : is_host,
                             .is_host = fetches && is_host,
                             .size = exported.size,
                             .kind = exported.kind,
                             .card = home ? home->card : 0,
                             .tile = home ? home->tile : 0};
  std::memcpy(handle->data, &contents, sizeof contents);
  if (!ipc_mode().empty()) state().allocations.at(const_cast<void*>(base)).descriptor = descriptor;
  return ZE_RESULT_SUCCESS;
}

// Debian 12's headers are too old to declare it.
extern "C" ZE_APIEXPORT ze_result_t zeMemPutIpcHandle(ze_context_handle_t,
                                                      ze_ipc_mem_handle_t handle) {
  if (ipc_mode().empty()) return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
  IpcContents contents{};
  std::memcpy(&contents, handle.data, sizeof contents);
  const auto held = lock();
  for (auto& [base, allocated] : state().allocations) {
    if (allocated.descriptor == contents.descriptor) close_descriptor(allocated);
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemOpenIpcHandle(ze_context_handle_t context, ze_device_handle_t device,
                               ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t, void** base) {
  IpcContents contents{};
  std::memcpy(&contents, handle.data, sizeof contents);
  auto descriptor = static_cast<int>(contents.descriptor);
  const bool fetches = ipc_mode() == "fetch";
  if (fetches)
    descriptor = open(jaxe::concat("/proc/", int{contents.exporter}, "/fd/", descriptor).c_str(),
                      O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  const auto held = lock();
  ++state().counts["mappings"];
  const ze_result_t result =
      keep(context, device, context->cpu->import_memory({descriptor, contents.size, contents.kind}),
           base);
  if (fetches) state().allocations.at(*base).descriptor = descriptor;
  static std::list<_ze_device_handle_t> homes;  // this process may not see them
  state().allocations.at(*base).home =
      contents.kind == MemoryKind::kHost
          ? nullptr
          : &homes.emplace_back(_ze_device_handle_t{"", contents.card, contents.tile});
  return result;
}

ze_result_t zeMemCloseIpcHandle(ze_context_handle_t context, const void* base) {
  return release(context, const_cast<void*>(base), true);
}
