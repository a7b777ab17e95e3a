#include "driver/mapped_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/shape.h"

namespace jaxe::driver {
namespace {

constexpr int64_t kPageBytes = 4096;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Huge pages make first touches and strided walks much cheaper, but need an aligned start.
void* map_private(int64_t size) {
  const int64_t slack = size >= kHugePageBytes ? kHugePageBytes : 0;
  size = round_up(size, kPageBytes);
  void* mapping =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED || slack == 0) return mapping;
  const auto start = reinterpret_cast<int64_t>(mapping);
  const int64_t lead = round_up(start, kHugePageBytes) - start;
  char* base = static_cast<char*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(base + size, slack - lead);
  madvise(base, size, MADV_HUGEPAGE);
  return base;
}

void* map_file(int descriptor, int64_t size) {
  if (descriptor < 0 || ftruncate(descriptor, size) != 0) return MAP_FAILED;
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
}

void unmap(const Allocation& allocation) {
  if (allocation.base != MAP_FAILED) munmap(allocation.base, allocation.size);
  if (allocation.descriptor >= 0) close(allocation.descriptor);
}

}  // namespace

MappedMemory::~MappedMemory() {
  for (const auto& entry : allocations_) unmap(entry.second);
}

void* MappedMemory::allocate(int64_t size, MemoryKind kind) {
  Allocation allocation{.size = size, .kind = kind};
  if (shareable_) allocation.descriptor = memfd_create("jaxe", MFD_CLOEXEC);
  allocation.base = shareable_ ? map_file(allocation.descriptor, size) : map_private(size);
  if (allocation.base == MAP_FAILED) {
    unmap(allocation);
    return nullptr;
  }
  const std::lock_guard lock(mutex_);
  allocations_.emplace(reinterpret_cast<uintptr_t>(allocation.base), allocation);
  return allocation.base;
}

void MappedMemory::release(void* base) {
  std::unique_lock lock(mutex_);
  const auto entry = allocations_.extract(reinterpret_cast<uintptr_t>(base));
  lock.unlock();
  if (entry.empty()) invalid("the memory to release is not an allocation of this device");
  unmap(entry.mapped());
}

std::optional<Allocation> MappedMemory::find(const void* pointer) const {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::lock_guard lock(mutex_);
  auto entry = allocations_.upper_bound(address);
  if (entry == allocations_.begin()) return {};
  --entry;
  if (address - entry->first >= static_cast<uintptr_t>(entry->second.size)) return {};
  return entry->second;
}

}  // namespace jaxe::driver
