// The stand-in's allocations. Device memory has addresses that the host faults on.

#include <fcntl.h>

#include <cstring>

#include "stand_in.h"

using namespace stand_in;
using jaxe::driver::Export;
using jaxe::driver::MemoryKind;

namespace {

struct IpcContents {
  int descriptor;
  int64_t size;
  MemoryKind kind;
};

ze_result_t keep(ze_context_handle_t context, void* base, void** answer) {
  if (!base) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  *answer = base;
  context->serials[base] = ++state().counts["allocations"];
  return ZE_RESULT_SUCCESS;
}

ze_result_t allocate(ze_context_handle_t context, const void* extension, size_t size,
                     MemoryKind kind, void** answer) {
  const auto* limits = static_cast<const ze_relaxed_allocation_limits_exp_desc_t*>(extension);
  const bool relaxed = limits &&
                       limits->stype == ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC &&
                       limits->flags == ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE;
  if (size == 0 || (size > jaxe::driver::kLargestSmallAllocation && !relaxed)) {
    return ZE_RESULT_ERROR_UNSUPPORTED_SIZE;
  }
  const auto held = lock();
  return keep(context, context->cpu->allocate(size, kind), answer);
}

ze_result_t release(ze_context_handle_t context, void* base, bool is_imported) {
  const auto held = lock();
  require(context->serials.erase(base) == 1, "only a context's own memory can be freed");
  require(context->cpu->find_allocation(base)->is_imported == is_imported,
          "a mapping is closed, and an allocation freed");
  context->cpu->release(base);
  return ZE_RESULT_SUCCESS;
}

}  // namespace

uint64_t _ze_context_handle_t::serial_of(const void* pointer, int64_t size) const {
  const auto allocation = cpu->find_allocation(pointer);
  require(allocation && serials.contains(allocation->base),
          "a command's memory must be accessible by the device");
  require(static_cast<const char*>(pointer) + size <=
              static_cast<char*>(allocation->base) + allocation->size,
          "a copy must stay inside its allocation");
  return serials.at(allocation->base);
}

ze_result_t zeMemAllocDevice(ze_context_handle_t context,
                             const ze_device_mem_alloc_desc_t* description, size_t size, size_t,
                             ze_device_handle_t, void** base) {
  require_type(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  return allocate(context, description->pNext, size, MemoryKind::kDevice, base);
}

ze_result_t zeMemAllocHost(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* description,
                           size_t size, size_t, void** base) {
  require_type(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  return allocate(context, description->pNext, size, MemoryKind::kHost, base);
}

ze_result_t zeMemAllocShared(ze_context_handle_t context,
                             const ze_device_mem_alloc_desc_t* description,
                             const ze_host_mem_alloc_desc_t*, size_t size, size_t,
                             ze_device_handle_t, void** base) {
  return allocate(context, description->pNext, size, MemoryKind::kShared, base);
}

ze_result_t zeMemFree(ze_context_handle_t context, void* base) {
  return release(context, base, false);
}

// As with Intel's driver, the descriptor is the caller's to close, and means nothing to another
// process.
ze_result_t zeMemGetIpcHandle(ze_context_handle_t context, const void* base,
                              ze_ipc_mem_handle_t* handle) {
  const Export exported = context->cpu->export_memory(const_cast<void*>(base));
  const IpcContents contents{fcntl(exported.descriptor, F_DUPFD_CLOEXEC, 0), exported.size,
                             exported.kind};
  std::memcpy(handle->data, &contents, sizeof contents);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemOpenIpcHandle(ze_context_handle_t context, ze_device_handle_t,
                               ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t, void** base) {
  IpcContents contents{};
  std::memcpy(&contents, handle.data, sizeof contents);
  const auto held = lock();
  ++state().counts["mappings"];
  return keep(context,
              context->cpu->import_memory({contents.descriptor, contents.size, contents.kind}),
              base);
}

ze_result_t zeMemCloseIpcHandle(ze_context_handle_t context, const void* base) {
  return release(context, const_cast<void*>(base), true);
}
