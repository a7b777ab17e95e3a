// What include/jaxe/memory.h offers, in C++. There is one, which lives as long as the process.
#pragma once

#include <map>
#include <shared_mutex>
#include <vector>

#include "jaxe/memory.h"
#include "runtime/core/memory_pool.h"
#include "runtime/ipc/exports.h"
#include "runtime/ipc/imports.h"

namespace jaxe::ipc {

class Service final : private runtime::BlockWatcher {
 public:
  using DevicePtr = std::shared_ptr<driver::Device>;
  using Hook = std::pair<jaxe_memory_free_hook, void*>;

  static Service& get();

  void init();
  void finalize();

  // Like all below, they raise an error unless it is initialised.
  std::vector<DevicePtr> devices();
  DevicePtr device(int id);

  void* allocate(driver::MemoryKind kind, int device_id, size_t size);
  void free(void* base);
  void register_host(std::span<char> range);
  void unregister_host(void* base);
  jaxe_memory_pointer query(const void* pointer);
  void copy(void* destination, const void* source, size_t size);

  void add_hook(const Hook& hook);
  void remove_hook(const Hook& hook);

  Handle export_memory(const void* pointer);
  std::span<char> map(const Handle& handle, int device_id);
  Imports& imports() { return imports_; }

 private:
  void before_release(runtime::Block& block) override;
  bool may_overwrite(const runtime::Block& block) override;

  std::unique_lock<std::mutex> lock_initialised();
  void release(std::shared_ptr<void> allocation);
  void call_hooks(std::span<char> freed);
  std::span<char> registered_range(const void* pointer) const;
  void copy_on(int device_id, void* destination, const void* source, size_t size);

  std::mutex mutex_;
  int init_count_ = 0;
  std::vector<DevicePtr> devices_;
  std::map<const void*, std::shared_ptr<void>> allocations_;
  std::map<const void*, std::span<char>> registered_;
  std::multimap<int, std::unique_ptr<driver::Queue>> idle_queues_;
  std::shared_mutex hooks_mutex_;
  std::vector<Hook> hooks_;
  Exports exports_;
  Imports imports_;
};

}  // namespace jaxe::ipc
