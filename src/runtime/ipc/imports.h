// Other processes' memory, mapped here.
//
// Mapping is slow, so the latest unused mappings are kept. They hold no claim on the memory, and
// serve again only if the exporter still grants their handle.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/ipc/handle.h"

namespace jaxe::ipc {

class Imports {
 public:
  std::span<char> map(const Handle& handle, const std::shared_ptr<driver::Device>& device);
  void unmap(const void* pointer);
  void unmap_all();

  // Keeps the mapping at `pointer` in use while the result lives. Null if there is none.
  std::shared_ptr<void> hold(const void* pointer);
  // The mapped block that `pointer` is in. Empty if there is none.
  std::span<char> find(const void* pointer);

 private:
  struct Mapping;
  struct Lease;

  struct Entry {
    std::shared_ptr<Mapping> mapping;
    std::weak_ptr<Lease> lease;
    std::vector<std::shared_ptr<Lease>> uses;  // one for each map() that is not yet undone
  };
  using Entries = std::list<Entry>;

  Entries::iterator entry_of(const Handle& handle, const driver::Device& device);
  Entries::iterator entry_at(const void* pointer);
  std::shared_ptr<Lease> request(const Handle& handle,
                                 const std::shared_ptr<driver::Device>& device);

  std::mutex mutex_;
  Entries entries_;  // the latest first
};

}  // namespace jaxe::ipc
