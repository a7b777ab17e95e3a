#include "runtime/driver/mapped_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>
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
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
}

void unmap(const AllocationTable::Entry& entry) {
  if (entry.base != MAP_FAILED) munmap(entry.base, entry.size);
  if (entry.exported) close(entry.exported->descriptor);
}

}  // namespace

MappedMemory::~MappedMemory() {
  for (const AllocationTable::Entry& entry : table_.remove_all()) unmap(entry);
}

void* MappedMemory::allocate(int64_t size, MemoryKind kind, bool must_be_shareable) {
  AllocationTable::Entry entry{{MAP_FAILED, size, kind}};
  if (!shareable_ && !must_be_shareable) {
    entry.base = map_private(size);
  } else if (const int file = memfd_create("jaxe", MFD_CLOEXEC); file >= 0) {
    entry.exported = {file, size, kind};
    if (ftruncate(file, size) == 0) entry.base = map_file(file, size);
  }
  if (entry.base != MAP_FAILED) return table_.add(entry);
  unmap(entry);
  return nullptr;
}

void MappedMemory::release(void* base) { unmap(table_.remove(base)); }

Export MappedMemory::export_memory(void* base) {
  return table_.export_once(base, [](Export& /*has no file*/) {
    fail(ErrorCode::kFailedPrecondition,
         "the CPU device's memory can be shared only with JAXE_SHAREABLE_MEMORY=1");
  });
}

void* MappedMemory::import_memory(const Export& exported) {
  struct stat file {};
  const bool fits = fstat(exported.descriptor, &file) == 0 && file.st_size >= exported.size;
  void* base = fits ? map_file(exported.descriptor, exported.size) : MAP_FAILED;
  if (base == MAP_FAILED) invalid("the other process's memory cannot be mapped");
  return table_.add({{base, exported.size, exported.kind, true}});
}

}  // namespace jaxe::driver
