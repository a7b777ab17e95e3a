#include "runtime/core/device.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "runtime/driver/discovery.h"
#include "runtime/sycl/package.h"

namespace jaxe::runtime {
namespace {

struct OpenDevices {
  std::mutex mutex;
  std::set<const Device*> all;
};

OpenDevices& opened_devices() {
  static auto* const devices = new OpenDevices;
  return *devices;
}

struct QueueTask final : Task {
  QueueTask(Device& on, const std::function<void(driver::Queue&)>& commands)
      : device(on), work(commands) {
    is_brief = true;
  }

  void run() override { device.with_queue(work); }

  Device& device;
  const std::function<void(driver::Queue&)>& work;
};

}  // namespace

Device::Device(int id, std::shared_ptr<driver::Device> driver, std::shared_ptr<KernelCache> kernels,
               const Settings& settings)
    : id_(id),
      driver_(std::move(driver)),
      kernels_(std::move(kernels)),
      checks_threads_(!is_the_host() && (settings.debug.checked || !settings.target.empty())),
      exchange_stream_({"jaxe-exchange", settings.max_in_flight, false}),
      stream_({"jaxe-stream", settings.max_in_flight, is_the_host()}),
      upload_stream_({"jaxe-upload", settings.max_in_flight, is_the_host()}),
      download_stream_({"jaxe-download", settings.max_in_flight, is_the_host()}) {
  const int64_t free_bytes =
      std::min(info().memory_bytes, driver_->free_bytes().value_or(INT64_MAX));
  const auto device_pool = std::make_shared<MemoryPool>(driver_, driver::MemoryKind::kDevice,
                                                        settings.memory_limit.value_or(free_bytes));
  const auto host_pool = std::make_shared<MemoryPool>(
      driver_, driver::MemoryKind::kHost, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  for (const auto& pool : {device_pool, host_pool}) {
    pool->expect_frees_while(
        [this] { return std::ranges::any_of(streams(), &Stream::is_working); });
  }
  spaces_ = {{{this, "device", info().target.host_can_access_memory, device_pool},
              {this, "pinned_host", true, host_pool},
              {this, "unpinned_host", true, host_pool}}};
  const std::lock_guard lock(opened_devices().mutex);
  opened_devices().all.insert(this);
}

Device::~Device() {
  for (Stream* each : streams()) each->wait_until_idle();
  sycl::unwrap_queues(*this);
  const std::lock_guard lock(opened_devices().mutex);
  opened_devices().all.erase(this);
}

char* Device::own_address(void* pointer) const {
  const std::optional<driver::Allocation> allocation = driver_->find_allocation(pointer);
  if (!allocation || allocation->kind != driver::MemoryKind::kDevice) return nullptr;
  const auto native = [&](void* address) {
    return static_cast<char*>(driver_->native_address(address));
  };
  return static_cast<char*>(allocation->base) + (native(pointer) - native(allocation->base));
}

const MemorySpace& Device::memory_space(std::string_view kind) const {
  for (const MemorySpace& space : spaces_) {
    if (space.kind == kind) return space;
  }
  invalid("a oneAPI device has no memory of the kind \"", kind, "\"");
}

NativeQueue Device::native_queue(driver::Queue& queue) const {
  const bool is_opencl = info().backend == driver::Backend::kOpenCl;
  return {is_opencl ? NativeQueue::Api::kOpenCl : NativeQueue::Api::kLevelZero,
          queue.native_handle()};
}

void Device::run_and_wait(const std::function<void(driver::Queue&)>& work) {
  auto task = std::make_unique<QueueTask>(*this, work);
  const EventPtr done = task->done;
  upload_stream_.submit(std::move(task));
  if (const Outcome& failure = done->wait()) throw Error(*failure);
}

std::unique_ptr<driver::Queue> Device::take_queue() {
  if (checks_threads_ && !Stream::owns_this_thread()) {
    internal("a blocking driver call is on the caller's thread");
  }
  const std::lock_guard lock(mutex_);
  if (idle_queues_.empty()) return driver_->create_queue();
  std::unique_ptr<driver::Queue> queue = std::move(idle_queues_.back());
  idle_queues_.pop_back();
  return queue;
}

void Device::return_queue(std::unique_ptr<driver::Queue> queue) {
  const std::lock_guard lock(mutex_);
  idle_queues_.push_back(std::move(queue));
}

std::optional<int> device_holding(void* pointer) {
  const std::lock_guard lock(opened_devices().mutex);
  for (const Device* device : opened_devices().all) {
    if (device->own_address(pointer)) return device->id();
  }
  return {};
}

std::vector<std::unique_ptr<Device>> open_devices(const Settings& settings) {
  std::vector<std::unique_ptr<Device>> devices;
  std::map<driver::Builder*, std::shared_ptr<KernelCache>> caches;
  for (const std::shared_ptr<driver::Device>& opened : driver::open_devices(settings)) {
    std::shared_ptr<KernelCache>& cache = caches[&opened->builder()];
    if (!cache)
      cache = std::make_shared<KernelCache>(opened->builder(),
                                            CachePlace{settings.cache_dir, settings.cache_limit});
    devices.push_back(std::make_unique<Device>(devices.size(), opened, cache, settings));
  }
  return devices;
}

}  // namespace jaxe::runtime
