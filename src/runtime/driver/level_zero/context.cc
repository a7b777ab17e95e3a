#include "runtime/driver/level_zero/context.h"

#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "runtime/driver/library.h"

namespace jaxe::driver::level_zero {
namespace {

constexpr size_t kAlignment = 64;
constexpr uint64_t kStatusIntervalNanoseconds = 1'000'000'000;

}  // namespace

Context::Context(const Api& functions, Handle driver_handle, Handle device_handle)
    : api(functions),
      driver(driver_handle),
      device(device_handle),
      version(query(api.get_api_version, driver)),
      properties(query(api.get_device_properties, device)) {
  const auto engines = query_list<EngineProperties>(api.get_engines, device);
  // Backwards, so that the first of each kind is kept.
  for (auto index = static_cast<uint32_t>(engines.size()); index-- > 0;) {
    if (engines[index].flags & EngineProperties::kCompute) {
      compute_engine = index;
    } else if (engines[index].flags & EngineProperties::kCopy) {
      copy_engine = index;
    }
  }
  // With no bus to cross, the compute engine copies faster.
  if (is_integrated()) copy_engine.reset();
}

Handle Context::handle() {
  check_not_forked();
  const std::lock_guard lock(mutex_);
  const ContextDescription description;
  if (!handle_) check(api.create_context(driver, &description, &handle_), "create a context");
  return handle_;
}

void* Context::allocate(int64_t size, MemoryKind kind) {
  const RelaxedLimits dynamic;
  DeviceMemoryDescription on_device;
  HostMemoryDescription on_host;
  if (static_cast<uint64_t>(size) > properties.max_allocation_bytes) {
    on_device.header.next = on_host.header.next = &dynamic;
  }
  void* base = nullptr;
  Result result = 0;
  switch (kind) {
    case MemoryKind::kDevice:
      result = api.allocate_device(handle(), &on_device, size, kAlignment, device, &base);
      break;
    case MemoryKind::kHost:
      result = api.allocate_host(handle(), &on_host, size, kAlignment, &base);
      break;
    case MemoryKind::kShared:
      result = api.allocate_shared(handle(), &on_device, &on_host, size, kAlignment, device, &base);
      break;
  }
  if (result == kOutOfHostMemory || result == kOutOfDeviceMemory || result == kUnsupportedSize) {
    return nullptr;
  }
  check(result, "allocate memory");
  return table_.add({{base, size, kind}});
}

// Failures are dropped: memory must be releasable after the device is lost.
void Context::release(void* base) {
  const AllocationTable::Entry entry = table_.remove(base);
  ++release_count_;
  if (is_forked_child()) return;
  // A driver that can put a handle back closes its descriptor, whatever version it reports.
  if (entry.exported &&
      (!api.put_ipc_handle || api.put_ipc_handle(handle(), entry.exported->token) != 0)) {
    close(entry.exported->descriptor);
  }
  if (entry.is_imported) {
    api.close_ipc_handle(handle(), base);
  } else {
    api.free(handle(), base);
  }
}

std::optional<int64_t> Context::usable_bytes() const {
  constexpr uint64_t kUnanswered = ~uint64_t{0};
  UsableMemory usable{.bytes = kUnanswered};
  DeviceProperties asked{};
  asked.header.next = &usable;
  if (api.get_device_properties(device, &asked) != 0 || usable.bytes == kUnanswered) return {};
  return usable.bytes;
}

// Intel's driver keeps one address space for all contexts, and answers for each of them.
std::shared_ptr<void> Context::borrow(void* data, int64_t size) {
  AllocationProperties found;
  Handle owner = nullptr;
  void* base = nullptr;
  size_t whole = 0;
  if (api.get_allocation_properties(handle(), data, &found, &owner) != 0 ||
      found.type == AllocationProperties::kUnknown || (owner && owner != device) ||
      api.get_address_range(handle(), data, &base, &whole) != 0 ||
      static_cast<char*>(data) + size > static_cast<char*>(base) + whole) {
    return nullptr;
  }
  // Kernels are built for the size of the array, and would address this with too few bits.
  if (static_cast<int64_t>(whole) > kLargestSmallAllocation && size <= kLargestSmallAllocation) {
    unimplemented(
        "the data is a small part of an allocation above 4 GiB: copy it in its own library first");
  }
  const MemoryKind kind = found.type == AllocationProperties::kDevice   ? MemoryKind::kDevice
                          : found.type == AllocationProperties::kShared ? MemoryKind::kShared
                                                                        : MemoryKind::kHost;
  const std::lock_guard lock(mutex_);
  if (!borrowers_.contains(base) && table_.find(base)) return nullptr;
  if (borrowers_[base]++ == 0) table_.add({{base, static_cast<int64_t>(whole), kind, true}});
  return {base, [this](void* returned) {
            const std::lock_guard held(mutex_);
            if (--borrowers_[returned] > 0) return;
            borrowers_.erase(returned);
            table_.remove(returned);
            ++release_count_;
          }};
}

Export Context::export_memory(void* base) {
  return table_.export_once(base, [&](Export& exported) {
    if (exported.kind == MemoryKind::kShared) {
      invalid("Level Zero cannot share migrating memory between processes");
    }
    check(api.get_ipc_handle(handle(), base, &exported.token), "export memory");
    IpcContents contents{};
    std::memcpy(&contents, exported.token.data(), sizeof contents);
    exported.descriptor = contents.descriptor;
    // The second test is for process 1.
    exported.token_names_exporter = contents.exporter == static_cast<uint32_t>(getpid()) &&
                                    (contents.is_host != 0) == (exported.kind == MemoryKind::kHost);
  });
}

void* Context::import_memory(const Export& exported) {
  IpcHandle ours = exported.token;
  if (!exported.token_names_exporter)
    std::memcpy(ours.data(), &exported.descriptor, sizeof exported.descriptor);
  void* base = nullptr;
  check(api.open_ipc_handle(handle(), device, ours, 0, &base), "map another process's memory");
  return table_.add({{base, exported.size, exported.kind, true}});
}

void Context::wait(Result (*wait_for)(Handle, uint64_t), Handle subject) const {
  check_not_forked();
  Result result = 0;
  while ((result = wait_for(subject, kStatusIntervalNanoseconds)) == kNotReady) {
    if (api.get_status(device) == kDeviceLost) check(kDeviceLost, "");
  }
  check(result, "finish a queue's work");
}

}  // namespace jaxe::driver::level_zero
