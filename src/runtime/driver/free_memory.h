// The memory that really is free for a GPU, which is less than its driver promises.
#pragma once

#include <cstdint>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

// Of the machine's RAM, now, less a margin for the system.
int64_t free_ram();

inline bool takes_ram(const DeviceInfo& gpu, MemoryKind kind) {
  return gpu.is_integrated || kind == MemoryKind::kHost;
}

// Drivers grant more than there is. The GPU then fails in some later command, or the system swaps
// and kills a process.
inline bool can_hold(const DeviceInfo& gpu, MemoryKind kind, int64_t size) {
  return (kind != MemoryKind::kDevice || size <= gpu.memory_bytes) &&
         (!takes_ram(gpu, kind) || size <= free_ram());
}

// Whoever caches allocations says here how to make it give them back.
void set_cache_releaser(void (*release)());
void release_cached_memory();

}  // namespace jaxe::driver
