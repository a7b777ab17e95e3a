// Turns kernel sources into kernels: from a module that is alive in this process, else from the
// disk cache, else by building all that are left, in one batch for each set of options. A module
// lives only as long as some executable uses one of its kernels.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/disk_cache.h"
#include "runtime/driver/driver.h"

namespace jaxe::runtime {

using Kernels = std::vector<std::shared_ptr<const driver::Kernel>>;

// Built kernels, for another process.
struct KernelBinaries {
  std::string format;
  std::vector<DiskCache::Batch> batches;
};

class KernelCache {
 public:
  using ModulePtr = std::shared_ptr<const driver::Module>;

  KernelCache(driver::Builder& builder, const CachePlace& place);

  Kernels get(std::span<const driver::KernelSource> sources);

  // Of those kernels that are alive.
  KernelBinaries binaries_of(std::span<const driver::KernelSource> sources);
  // Lets get() find these kernels for as long as the result lives, if the driver can load them.
  std::vector<ModulePtr> adopt(const KernelBinaries& binaries);

 private:
  ModulePtr find_live(const std::string& key);
  ModulePtr find_on_disk(const std::string& key);
  ModulePtr load(const DiskCache::Batch& batch);
  void remember(const std::vector<std::string>& keys, const ModulePtr& module);

  driver::Builder& builder_;
  const DiskCache disk_;
  // Held from a miss until its module is remembered, so no kernel is built twice.
  std::mutex build_mutex_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const driver::Module>> modules_;  // by kernel
  size_t sweep_at_ = 0;
};

}  // namespace jaxe::runtime
