#include "runtime/driver/allocation_table.h"

#include "base/error.h"

namespace jaxe::driver {

void* AllocationTable::add(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  entries_.emplace(reinterpret_cast<uintptr_t>(entry.base), entry);
  return entry.base;
}

AllocationTable::Entry AllocationTable::remove(void* base) {
  const std::lock_guard lock(mutex_);
  return entries_.extract(locate(base)).mapped();
}

std::vector<AllocationTable::Entry> AllocationTable::remove_all() {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> all;
  for (const auto& entry : entries_) all.push_back(entry.second);
  entries_.clear();
  return all;
}

std::optional<Allocation> AllocationTable::find(const void* pointer) const {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const std::lock_guard lock(mutex_);
  auto entry = entries_.upper_bound(address);
  if (entry == entries_.begin()) return {};
  --entry;
  if (address - entry->first >= static_cast<uintptr_t>(entry->second.size)) return {};
  return entry->second;
}

Export AllocationTable::export_once(void* base, const std::function<void(Export&)>& complete) {
  const std::lock_guard lock(mutex_);
  Entry& entry = locate(base)->second;
  if (entry.is_imported)
    invalid("memory that another process or library owns cannot be shared further");
  if (!entry.exported) {
    Export exported{.size = entry.size, .kind = entry.kind};
    complete(exported);
    entry.exported = exported;
  }
  return *entry.exported;
}

AllocationTable::Entries::iterator AllocationTable::locate(void* base) {
  const auto entry = entries_.find(reinterpret_cast<uintptr_t>(base));
  if (entry == entries_.end()) invalid("the memory is not an allocation of this device");
  return entry;
}

}  // namespace jaxe::driver
