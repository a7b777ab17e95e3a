// A device's allocations, by address. Vendors' own pointer queries also answer for the memory of
// other contexts, which this device must not be given.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/driver/driver.h"

namespace jaxe::driver {

class AllocationTable {
 public:
  struct Entry : Allocation {
    std::optional<Export> exported;
  };

  // Returns the base.
  void* add(const Entry& entry);
  Entry remove(void* base);
  std::vector<Entry> remove_all();
  std::optional<Allocation> find(const void* pointer) const;
  // The allocation's export, which `complete` gives its descriptor and token the first time.
  Export export_once(void* base, const std::function<void(Export&)>& complete);

 private:
  using Entries = std::map<uintptr_t, Entry>;
  Entries::iterator locate(void* base);

  mutable std::mutex mutex_;
  Entries entries_;
};

}  // namespace jaxe::driver
