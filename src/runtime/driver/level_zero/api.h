// The functions of the Level Zero loader that we call.
#pragma once

#include <string_view>
#include <vector>

#include "runtime/driver/free_memory.h"
#include "runtime/driver/level_zero/abi.h"
#include "runtime/driver/library.h"

namespace jaxe::driver::level_zero {

struct Api {
  // Raises an error if the loader is missing.
  Api();

  Result (*init)(uint32_t flags);
  Result (*get_drivers)(uint32_t*, Handle*);
  Result (*get_api_version)(Handle, uint32_t*);
  Result (*get_driver_properties)(Handle, DriverProperties*);
  Result (*get_extension)(Handle, const char*, void**);
  Result (*get_devices)(Handle, uint32_t*, Handle*);
  Result (*get_tiles)(Handle, uint32_t*, Handle*);
  Result (*get_device_properties)(Handle, DeviceProperties*);
  Result (*get_compute_properties)(Handle, ComputeProperties*);
  Result (*get_module_properties)(Handle, ModuleProperties*);
  Result (*get_engines)(Handle, uint32_t*, EngineProperties*);
  Result (*get_memories)(Handle, uint32_t*, MemoryProperties*);
  Result (*get_status)(Handle);
  Result (*can_access_peer)(Handle device, Handle peer, uint8_t*);
  Result (*create_context)(Handle driver, const ContextDescription*, Handle*);

  Result (*allocate_device)(Handle context, const DeviceMemoryDescription*, size_t,
                            size_t alignment, Handle device, void**);
  Result (*allocate_host)(Handle context, const HostMemoryDescription*, size_t, size_t alignment,
                          void**);
  Result (*allocate_shared)(Handle context, const DeviceMemoryDescription*,
                            const HostMemoryDescription*, size_t, size_t alignment, Handle device,
                            void**);
  Result (*free)(Handle context, void*);
  Result (*get_allocation_properties)(Handle context, const void*, AllocationProperties*,
                                      Handle* device);
  Result (*get_address_range)(Handle context, const void*, void** base, size_t*);
  Result (*get_ipc_handle)(Handle context, const void*, IpcHandle*);
  Result (*open_ipc_handle)(Handle context, Handle device, IpcHandle, uint32_t flags, void**);
  Result (*close_ipc_handle)(Handle context, const void*);

  Result (*create_module)(Handle context, Handle device, const ModuleDescription*, Handle*,
                          Handle* log);
  Result (*destroy_module)(Handle);
  Result (*get_binary)(Handle, size_t*, char*);
  Result (*get_log)(Handle, size_t*, char*);
  Result (*destroy_log)(Handle);
  Result (*create_kernel)(Handle module, const KernelDescription*, Handle*);
  Result (*destroy_kernel)(Handle);
  Result (*get_kernel_properties)(Handle, KernelProperties*);
  Result (*set_group_size)(Handle, uint32_t x, uint32_t y, uint32_t z);
  Result (*set_argument)(Handle, uint32_t index, size_t, const void*);

  Result (*create_immediate_list)(Handle context, Handle device, const QueueDescription*, Handle*);
  Result (*create_list)(Handle context, Handle device, const ListDescription*, Handle*);
  Result (*close_list)(Handle);
  Result (*destroy_list)(Handle);
  Result (*append_barrier)(Handle list, Handle signal, uint32_t, Handle*);
  Result (*append_copy)(Handle list, void*, const void*, size_t, Handle signal, uint32_t, Handle*);
  Result (*append_copy_from)(Handle list, void*, Handle source_context, const void*, size_t,
                             Handle signal, uint32_t, Handle*);
  Result (*append_launch)(Handle list, Handle kernel, const GroupCount*, Handle signal, uint32_t,
                          Handle*);
  Result (*create_queue)(Handle context, Handle device, const QueueDescription*, Handle*);
  Result (*execute_lists)(Handle queue, uint32_t, Handle*, Handle fence);
  Result (*wait_for_queue)(Handle, uint64_t nanoseconds);
  Result (*destroy_queue)(Handle);

  Result (*create_event_pool)(Handle context, const EventPoolDescription*, uint32_t,
                              Handle* devices, Handle*);
  Result (*destroy_event_pool)(Handle);
  Result (*create_event)(Handle pool, const EventDescription*, Handle*);
  Result (*wait_for_event)(Handle, uint64_t nanoseconds);
  Result (*reset_event)(Handle);
  Result (*destroy_event)(Handle);

  // Null in old loaders.
  Result (*put_ipc_handle)(Handle context, IpcHandle);
  Result (*translate_handle)(uint32_t kind, Handle, Handle* unwrapped);
};

void check(Result result, std::string_view action);

// For a call that submits work. Drivers back memory only then, so cached blocks may stand in its
// way.
template <typename Call>
void submit(std::string_view action, Call call) {
  const Result result = call();
  if (result != kOutOfDeviceMemory && result != kOutOfHostMemory) return check(result, action);
  release_cached_memory();
  check(call(), action);
}

using Owned = OwnedHandle<Result>;

// The object that `function` makes, as its last argument.
template <typename Function, typename... Arguments>
Owned create(std::string_view action, Result (*destroy)(Handle), Function function,
             Arguments... arguments) {
  Handle handle = nullptr;
  check(function(arguments..., &handle), action);
  return {handle, destroy};
}

template <typename Answer>
Answer query(Result (*function)(Handle, Answer*), Handle subject) {
  Answer answer{};
  check(function(subject, &answer), "answer a query");
  return answer;
}

template <typename Item, typename Function, typename... Subject>
std::vector<Item> query_list(Function function, Subject... subject) {
  uint32_t count = 0;
  check(function(subject..., &count, nullptr), "answer a query");
  std::vector<Item> items(count);
  if (count > 0) check(function(subject..., &count, items.data()), "answer a query");
  return items;
}

}  // namespace jaxe::driver::level_zero
