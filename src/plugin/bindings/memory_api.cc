// The entries of include/jaxe/memory.h.

#include <bit>

#pragma GCC visibility push(default)
#include "jaxe/memory.h"
#pragma GCC visibility pop

#include "plugin/bindings/export.h"
#include "runtime/ipc/service.h"

namespace jaxe::bindings {
namespace {

using ipc::Service;

thread_local std::string last_error;

template <typename Work>
int status_of(Work&& work) {
  const runtime::Outcome outcome = runtime::outcome_of([&] { work(Service::get()); });
  if (!outcome) return JAXE_MEMORY_OK;
  last_error = outcome->what();
  return static_cast<int>(outcome->code());
}

template <typename Value>
Value& required(Value* pointer) {
  if (!pointer) invalid("an argument is null");
  return *pointer;
}

// Stores what `work` returns, and does not start it without a place for that.
template <typename Value, typename Work>
int answer_with(Value* answer, Work&& work) {
  return status_of([&](Service& service) {
    Value& place = required(answer);
    place = work(service);
  });
}

driver::MemoryKind allocatable(int kind) {
  if (kind == JAXE_MEMORY_DEVICE) return driver::MemoryKind::kDevice;
  if (kind == JAXE_MEMORY_REGISTERED_HOST) return driver::MemoryKind::kHost;
  if (kind == JAXE_MEMORY_SHARED) return driver::MemoryKind::kShared;
  invalid("memory of the kind ", kind, " cannot be allocated");
}

}  // namespace

JAXE_BINDING const char* jaxe_memory_last_error() { return last_error.c_str(); }

JAXE_BINDING int jaxe_memory_init() {
  return status_of([](Service& service) { service.init(); });
}

JAXE_BINDING int jaxe_memory_finalize() {
  return status_of([](Service& service) { service.finalize(); });
}

JAXE_BINDING int jaxe_memory_device_count(int* count) {
  return answer_with(count,
                     [](Service& service) { return static_cast<int>(service.devices().size()); });
}

JAXE_BINDING int jaxe_memory_get_device(int id, jaxe_memory_device* device) {
  return answer_with(device, [&](Service& service) {
    const Service::DevicePtr found = service.device(id);
    const driver::NativeDevice native = found->native();
    const bool is_opencl = found->info().backend == driver::Backend::kOpenCl;
    return jaxe_memory_device{id,
                              is_opencl ? JAXE_MEMORY_OPENCL : JAXE_MEMORY_LEVEL_ZERO,
                              found->info().node_id,
                              native.platform,
                              native.device,
                              native.context};
  });
}

JAXE_BINDING int jaxe_memory_allocate(int kind, int device, size_t size, void** pointer) {
  return answer_with(
      pointer, [&](Service& service) { return service.allocate(allocatable(kind), device, size); });
}

JAXE_BINDING int jaxe_memory_free(void* pointer) {
  return status_of([&](Service& service) { service.free(pointer); });
}

JAXE_BINDING int jaxe_memory_register(void* base, size_t size) {
  return status_of([&](Service& service) {
    service.register_host({static_cast<char*>(base), size});
  });
}

JAXE_BINDING int jaxe_memory_unregister(void* base) {
  return status_of([&](Service& service) { service.unregister_host(base); });
}

JAXE_BINDING int jaxe_memory_query(const void* pointer, jaxe_memory_pointer* answer) {
  return answer_with(answer, [&](Service& service) { return service.query(pointer); });
}

JAXE_BINDING int jaxe_memory_copy(void* destination, const void* source, size_t size) {
  return status_of([&](Service& service) { service.copy(destination, source, size); });
}

JAXE_BINDING int jaxe_memory_add_free_hook(jaxe_memory_free_hook hook, void* user_data) {
  return status_of([&](Service& service) { service.add_hook({hook, user_data}); });
}

JAXE_BINDING int jaxe_memory_remove_free_hook(jaxe_memory_free_hook hook, void* user_data) {
  return status_of([&](Service& service) { service.remove_hook({hook, user_data}); });
}

JAXE_BINDING int jaxe_memory_export(const void* pointer, jaxe_memory_handle* handle) {
  return answer_with(handle, [&](Service& service) {
    return std::bit_cast<jaxe_memory_handle>(service.export_memory(pointer));
  });
}

JAXE_BINDING int jaxe_memory_map(const jaxe_memory_handle* handle, int device, void** pointer,
                                 size_t* size) {
  return answer_with(pointer, [&](Service& service) {
    size_t& mapped_size = required(size);
    const std::span<char> mapped =
        service.map(std::bit_cast<ipc::Handle>(required(handle)), device);
    mapped_size = mapped.size();
    return mapped.data();
  });
}

JAXE_BINDING int jaxe_memory_unmap(void* pointer) {
  return status_of([&](Service& service) { service.imports().unmap(pointer); });
}

}  // namespace jaxe::bindings
