// A CPU device's memory: pages mapped from the operating system.
#pragma once

#include "runtime/driver/allocation_table.h"

namespace jaxe::driver {

class MappedMemory {
 public:
  // Shareable memory sits on memfd files, which another process can map.
  explicit MappedMemory(bool shareable) : shareable_(shareable) {}
  ~MappedMemory();

  void* allocate(int64_t size, MemoryKind kind, bool must_be_shareable = false);
  void release(void* base);
  std::optional<Allocation> find(const void* pointer) const { return table_.find(pointer); }
  Export export_memory(void* base);
  void* import_memory(const Export& exported);

 private:
  const bool shareable_;
  AllocationTable table_;
};

}  // namespace jaxe::driver
