#include "runtime/ipc/service.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "runtime/driver/discovery.h"

namespace jaxe::ipc {
namespace {

// Below the processor's address space, so that no size overflows.
constexpr size_t kLargestSize = size_t{1} << 46;

int public_kind(driver::MemoryKind kind) {
  if (kind == driver::MemoryKind::kHost) return JAXE_MEMORY_REGISTERED_HOST;
  return kind == driver::MemoryKind::kDevice ? JAXE_MEMORY_DEVICE : JAXE_MEMORY_SHARED;
}

std::span<char> extent_of(const jaxe_memory_pointer& answer) {
  return {static_cast<char*>(answer.base), answer.size};
}

}  // namespace

Service& Service::get() {
  static auto* const service = new Service;
  return *service;
}

void Service::init() {
  const std::lock_guard lock(mutex_);
  if (init_count_ == 0) devices_ = driver::open_devices(Settings::from_environment());
  ++init_count_;
  runtime::watch_blocks(*this);
}

void Service::finalize() {
  std::unique_lock lock = lock_initialised();
  if (--init_count_ > 0) return;
  idle_queues_.clear();
  for (const auto& range : std::exchange(registered_, {})) {
    devices_.front()->unpin(range.second.data());
  }
  auto allocations = std::exchange(allocations_, {});
  devices_.clear();
  lock.unlock();
  imports_.unmap_all();
  exports_.withdraw_all();
  for (auto& allocation : allocations) release(std::move(allocation.second));
  const std::lock_guard hooks_lock(hooks_mutex_);
  hooks_.clear();
}

std::unique_lock<std::mutex> Service::lock_initialised() {
  std::unique_lock lock(mutex_);
  if (init_count_ == 0) fail(ErrorCode::kFailedPrecondition, "call jaxe_memory_init first");
  return lock;
}

std::vector<Service::DevicePtr> Service::devices() {
  const auto lock = lock_initialised();
  return devices_;
}

Service::DevicePtr Service::device(int id) {
  const auto lock = lock_initialised();
  if (id < 0 || id >= std::ssize(devices_)) {
    invalid("no device has the id ", id, ": there are ", devices_.size());
  }
  return devices_[id];
}

void* Service::allocate(driver::MemoryKind kind, int device_id, size_t size) {
  const DevicePtr owner = device(device_id);
  size = std::max<size_t>(size, 1);
  void* base = size < kLargestSize ? owner->allocate(static_cast<int64_t>(size), kind) : nullptr;
  if (!base) fail(ErrorCode::kResourceExhausted, "out of memory: cannot allocate ", size, " bytes");
  const std::shared_ptr<void> allocation(base, [this, owner, size](void* freed) {
    exports_.try_withdraw(freed);
    call_hooks({static_cast<char*>(freed), size});
    owner->release(freed);
  });
  const auto lock = lock_initialised();
  allocations_[base] = allocation;
  return base;
}

void Service::free(void* base) {
  std::unique_lock lock = lock_initialised();
  auto allocation = allocations_.extract(base);
  lock.unlock();
  if (!allocation) invalid("the memory to free did not come from jaxe_memory_allocate");
  release(std::move(allocation.mapped()));
}

void Service::release(std::shared_ptr<void> allocation) {
  exports_.defer_release(allocation.get(), [&] { return std::move(allocation); });
}

// The devices of a process share a driver, which pins for all of them.
void Service::register_host(std::span<char> range) {
  if (!range.data() || range.empty() || range.size() >= kLargestSize) {
    invalid("there are no such bytes to register");
  }
  const bool is_known = query(range.data()).base || query(&range.back()).base;
  const auto lock = lock_initialised();
  const auto next = registered_.lower_bound(range.data());
  if (is_known || (next != registered_.end() && runtime::is_inside(next->first, range))) {
    invalid("the memory to register overlaps a device's, or some that is registered");
  }
  devices_.front()->pin(range.data(), std::ssize(range));
  registered_[range.data()] = range;
}

void Service::unregister_host(void* base) {
  const auto lock = lock_initialised();
  if (registered_.erase(base) == 0) invalid("no registered memory starts there");
  devices_.front()->unpin(base);
}

std::span<char> Service::registered_range(const void* pointer) const {
  auto range = registered_.upper_bound(pointer);
  if (range == registered_.begin() || !runtime::is_inside(pointer, (--range)->second)) return {};
  return range->second;
}

jaxe_memory_pointer Service::query(const void* pointer) {
  const std::vector<DevicePtr> all = devices();
  for (int id = 0; id < std::ssize(all); ++id) {
    const std::optional<driver::Allocation> allocation = all[id]->find_allocation(pointer);
    if (!allocation) continue;
    std::span<char> extent =
        allocation->is_imported ? imports_.find(pointer) : runtime::MemoryPool::find_block(pointer);
    if (extent.empty()) extent = std::span(static_cast<char*>(allocation->base), allocation->size);
    return {public_kind(allocation->kind), id, extent.data(), extent.size()};
  }
  const auto lock = lock_initialised();
  const std::span<char> range = registered_range(pointer);
  return {range.empty() ? JAXE_MEMORY_UNREGISTERED_HOST : JAXE_MEMORY_REGISTERED_HOST, -1,
          range.data(), range.size()};
}

void Service::copy(void* destination, const void* source, size_t size) {
  if (size == 0) return;
  // The device whose queue it takes, or -1 if the host can do it.
  const auto mover = [&](const void* pointer) {
    const jaxe_memory_pointer place = query(pointer);
    const auto offset =
        reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(place.base);
    if (!pointer || (place.base && size > place.size - offset)) {
      invalid("a copy of ", size, " bytes does not fit the memory");
    }
    return place.kind == JAXE_MEMORY_DEVICE ? place.device : -1;
  };
  const int to = mover(destination);
  const int from = mover(source);
  if (to < 0 && from < 0) {
    std::memcpy(destination, source, size);
  } else if (to < 0 || from < 0 || to == from) {
    copy_on(std::max(to, from), destination, source, size);
  } else {
    // Drivers have been seen to corrupt direct copies between GPUs.
    std::vector<char> staged(size);
    copy_on(from, staged.data(), source, size);
    copy_on(to, destination, staged.data(), size);
  }
}

void Service::copy_on(int device_id, void* destination, const void* source, size_t size) {
  const DevicePtr mover = device(device_id);
  std::unique_lock lock(mutex_);
  auto idle = idle_queues_.extract(device_id);
  lock.unlock();
  std::unique_ptr<driver::Queue> queue = idle ? std::move(idle.mapped()) : mover->create_queue();
  queue->copy(destination, source, static_cast<int64_t>(size));
  queue->finish();
  lock.lock();
  idle_queues_.emplace(device_id, std::move(queue));
}

void Service::add_hook(const Hook& hook) {
  lock_initialised().unlock();
  if (!hook.first) invalid("the hook is null");
  const std::lock_guard lock(hooks_mutex_);
  hooks_.push_back(hook);
}

void Service::remove_hook(const Hook& hook) {
  const std::lock_guard lock(hooks_mutex_);
  const auto found = std::find(hooks_.begin(), hooks_.end(), hook);
  if (found == hooks_.end()) invalid("the hook to remove has not been added");
  hooks_.erase(found);
}

void Service::call_hooks(std::span<char> freed) {
  const std::shared_lock lock(hooks_mutex_);
  for (const Hook& hook : hooks_) hook.first(freed.data(), freed.size(), hook.second);
}

void Service::before_release(runtime::Block& block) {
  const auto take = [&] { return std::make_shared<runtime::Block>(std::move(block)); };
  if (!exports_.defer_release(block.data(), take)) call_hooks(block.extent());
}

bool Service::may_overwrite(const runtime::Block& block) {
  return exports_.try_withdraw(block.data());
}

Handle Service::export_memory(const void* pointer) {
  const jaxe_memory_pointer place = query(pointer);
  std::unique_lock lock = lock_initialised();
  const bool is_allocation = allocations_.contains(place.base);
  lock.unlock();
  if (!is_allocation && runtime::MemoryPool::find_block(pointer).empty()) {
    invalid("only an array's own memory, or some from jaxe_memory_allocate, can be exported");
  }
  return exports_.add(*device(place.device), extent_of(place), pointer);
}

std::span<char> Service::map(const Handle& handle, int device_id) {
  if (handle.format != Handle::kFormat || handle.checksum != handle.expected_checksum()) {
    invalid("the handle is malformed, or comes from another version of jaxe");
  }
  if (device_id != -1) return imports_.map(handle, device(device_id));
  for (const DevicePtr& each : devices()) {
    if (each->info().node_id == handle.node_id) return imports_.map(handle, each);
  }
  invalid("the handle's device is not one of this process's: name the device to map it on");
}

}  // namespace jaxe::ipc
