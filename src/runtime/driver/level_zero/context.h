// One GPU or tile with a Level Zero context of its own, and its memory. The context spans all of
// the driver's devices, but the others only ever read its memory, by copies that name it as their
// source. Lives as long as the process.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "runtime/driver/allocation_table.h"
#include "runtime/driver/level_zero/api.h"

namespace jaxe::driver::level_zero {

class Context {
 public:
  Context(const Api& functions, Handle driver_handle, Handle device_handle);

  // Is made at its first use, so that a device that is only listed costs nothing.
  Handle handle();
  bool is_integrated() const { return (properties.flags & DeviceProperties::kIntegrated) != 0; }

  void* allocate(int64_t size, MemoryKind kind);
  void release(void* base);
  std::optional<Allocation> find(const void* pointer) const { return table_.find(pointer); }
  std::optional<int64_t> usable_bytes() const;
  std::shared_ptr<void> borrow(void* data, int64_t size);
  Export export_memory(void* base);
  void* import_memory(const Export& exported);
  // A recorded command names allocations, so it is void once this has changed.
  uint64_t release_count() const { return release_count_; }

  // Repeats a call that waits, and gives up when the device is lost.
  void wait(Result (*wait_for)(Handle, uint64_t), Handle subject) const;

  const Api& api;
  Handle driver;
  Handle device;
  const uint32_t version;  // of the API
  const DeviceProperties properties;
  uint32_t compute_engine = 0;
  std::optional<uint32_t> copy_engine;

 private:
  std::mutex mutex_;
  Handle handle_ = nullptr;
  AllocationTable table_;
  std::map<void*, int64_t> borrowers_;  // how many, by the base of another library's allocation
  std::atomic<uint64_t> release_count_ = 0;
};

}  // namespace jaxe::driver::level_zero
