#include "runtime/core/kernel_cache.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/hash.h"
#include "runtime/driver/library.h"

namespace jaxe::runtime {
namespace {

std::string key_of(const driver::KernelSource& source) {
  return digest_of(concat(source.plain_function, source.large_allocations, source.large_registers,
                          source.emulates_fp64, source.name, source.text))
      .hex();
}

}  // namespace

KernelCache::KernelCache(driver::Builder& builder, const CachePlace& place)
    : builder_(builder), disk_(place, "kernels", builder.binary_format()) {}

Kernels KernelCache::get(std::span<const driver::KernelSource> sources) {
  driver::check_not_forked();
  struct Missing {
    std::vector<driver::KernelSource> sources;
    DiskCache::Batch batch;
  };
  std::map<std::array<bool, 3>, Missing> by_options;
  std::vector<std::string> keys;
  std::unordered_map<std::string, ModulePtr> modules;
  std::unique_lock building(build_mutex_, std::defer_lock);
  for (const driver::KernelSource& source : sources) {
    const std::string& key = keys.emplace_back(key_of(source));
    if (modules.contains(key)) continue;
    ModulePtr& module = modules[key] = find_live(key);
    if (!module && !building.owns_lock()) {
      building.lock();
      module = find_live(key);
    }
    if (!module) module = find_on_disk(key);
    if (module) continue;
    Missing& missing =
        by_options[{source.large_allocations, source.large_registers, source.emulates_fp64}];
    missing.sources.push_back(source);
    missing.batch.keys.push_back(key);
  }

  for (auto& [options, missing] : by_options) {
    const ModulePtr built = builder_.build(missing.sources);
    remember(missing.batch.keys, built);
    for (const std::string& key : missing.batch.keys) modules[key] = built;
    if (disk_.is_on()) missing.batch.binary = built->binary();
    disk_.store(missing.batch);
  }
  Kernels kernels;
  for (size_t index = 0; index < sources.size(); ++index)
    kernels.push_back(modules[keys[index]]->kernel(sources[index]));
  return kernels;
}

KernelBinaries KernelCache::binaries_of(std::span<const driver::KernelSource> sources) {
  KernelBinaries binaries{builder_.binary_format()};
  std::unordered_map<ModulePtr, size_t> positions;
  for (const driver::KernelSource& source : sources) {
    const std::string key = key_of(source);
    const ModulePtr module = find_live(key);
    if (!module) continue;
    const auto [position, is_new] = positions.try_emplace(module, binaries.batches.size());
    if (is_new) binaries.batches.push_back({.binary = module->binary()});
    binaries.batches[position->second].keys.push_back(key);
  }
  return binaries;
}

std::vector<KernelCache::ModulePtr> KernelCache::adopt(const KernelBinaries& binaries) {
  std::vector<ModulePtr> modules;
  if (binaries.format != builder_.binary_format()) return modules;
  const auto is_live = [this](const std::string& key) { return find_live(key) != nullptr; };
  for (const DiskCache::Batch& batch : binaries.batches) {
    if (!std::all_of(batch.keys.begin(), batch.keys.end(), is_live)) modules.push_back(load(batch));
  }
  return modules;
}

KernelCache::ModulePtr KernelCache::find_live(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto entry = modules_.find(key);
  return entry == modules_.end() ? nullptr : entry->second.lock();
}

KernelCache::ModulePtr KernelCache::find_on_disk(const std::string& key) {
  const std::optional<DiskCache::Batch> batch = disk_.find(key);
  return batch ? load(*batch) : nullptr;
}

KernelCache::ModulePtr KernelCache::load(const DiskCache::Batch& batch) {
  try {
    ModulePtr module = builder_.load(batch.binary);
    remember(batch.keys, module);
    return module;
  } catch (const Error&) {
    return nullptr;  // what the driver refuses is built again
  }
}

void KernelCache::remember(const std::vector<std::string>& keys, const ModulePtr& module) {
  const std::lock_guard lock(mutex_);
  if (modules_.size() > sweep_at_) {
    std::erase_if(modules_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * modules_.size();
  }
  for (const std::string& key : keys) {
    if (modules_[key].expired()) modules_[key] = module;
  }
}

}  // namespace jaxe::runtime
