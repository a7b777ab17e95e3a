// A CPU device's memory: pages mapped from the operating system, and a table of who is where.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "driver/driver.h"

namespace jaxe::driver {

class MappedMemory {
 public:
  // Shareable memory sits on memfd files, which another process can map.
  explicit MappedMemory(bool shareable) : shareable_(shareable) {}
  ~MappedMemory();

  void* allocate(int64_t size, MemoryKind kind);
  void release(void* base);
  std::optional<Allocation> find(const void* pointer) const;

 private:
  const bool shareable_;
  mutable std::mutex mutex_;
  std::map<uintptr_t, Allocation> allocations_;
};

}  // namespace jaxe::driver
