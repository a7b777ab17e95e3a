// One device as the runtime uses it: its memory spaces, its queues and its streams of tasks.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "jaxe/native_queue.h"
#include "runtime/core/kernel_cache.h"
#include "runtime/core/memory_pool.h"
#include "runtime/core/stream.h"
#include "runtime/driver/driver.h"

namespace jaxe::runtime {

class Device;

struct MemorySpace {
  Device* device = nullptr;
  std::string_view kind;  // as JAX names it
  bool host_can_access = false;
  std::shared_ptr<MemoryPool> pool;
};

class Device {
 public:
  Device(int id, std::shared_ptr<driver::Device> driver, std::shared_ptr<KernelCache> kernels,
         const Settings& settings);
  ~Device();

  // Among the devices of this process, and among those of all processes of the job.
  int id() const { return id_; }
  int global_id() const { return global_id_; }
  void set_global_id(int id) { global_id_ = id; }

  const driver::DeviceInfo& info() const { return driver_->info(); }
  // Then its kernels and copies are plain function calls, which wait for no driver.
  bool is_the_host() const { return info().is_cpu && info().target.host_can_access_memory; }
  driver::Device& driver() const { return *driver_; }
  const std::shared_ptr<driver::Device>& shared_driver() const { return driver_; }
  KernelCache& kernels() const { return *kernels_; }

  // Programs run on the first, and copies overlap with them. Only these three read the device's
  // arrays.
  Stream& stream() { return stream_; }
  Stream& upload_stream() { return upload_stream_; }
  Stream& download_stream() { return download_stream_; }
  std::array<Stream*, 3> streams() { return {&upload_stream_, &stream_, &download_stream_}; }

  // Carries exchanges for a program on the first stream, which outlasts them.
  Stream& exchange_stream() { return exchange_stream_; }

  std::span<const MemorySpace> memory_spaces() const { return spaces_; }
  const MemorySpace& default_memory() const { return spaces_.front(); }
  const MemorySpace& pinned_memory() const { return spaces_[1]; }
  const MemorySpace& memory_space(std::string_view kind) const;

  // Our own form of an address, ours or the vendor API's, in this device's memory. Otherwise null.
  char* own_address(void* pointer) const;

  // One of its queues as handlers and libraries get it, for work that they now put on it.
  NativeQueue native_queue(driver::Queue& queue) const;

  // Lends `work` a queue that nobody else is using, and waits for what it put there. That
  // blocks in the driver, so it is for tasks, and the debugging modes refuse any other caller.
  template <typename Work>
  void with_queue(Work&& work) {
    std::unique_ptr<driver::Queue> queue = take_queue();
    const Outcome outcome = outcome_of([&] { work(*queue); });
    queue->finish();  // also after a failure, before the memory that it uses is released
    return_queue(std::move(queue));
    if (outcome) throw Error(*outcome);
  }

  // The same for callers that are no task: `work` runs on the upload stream, while they wait.
  void run_and_wait(const std::function<void(driver::Queue&)>& work);

 private:
  std::unique_ptr<driver::Queue> take_queue();
  void return_queue(std::unique_ptr<driver::Queue> queue);

  const int id_;
  int global_id_ = id_;
  const std::shared_ptr<driver::Device> driver_;
  const std::shared_ptr<KernelCache> kernels_;
  const bool checks_threads_;
  std::array<MemorySpace, 3> spaces_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<driver::Queue>> idle_queues_;
  // Last, so that their tasks end before the rest goes.
  Stream exchange_stream_;
  Stream stream_;
  Stream upload_stream_;
  Stream download_stream_;
};

// The id of the open device in whose memory `pointer` is.
std::optional<int> device_holding(void* pointer);

// Numbered from 0. Devices that can run each other's kernels share a cache.
std::vector<std::unique_ptr<Device>> open_devices(const Settings& settings);

}  // namespace jaxe::runtime
