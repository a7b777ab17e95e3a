#include "runtime/driver/opencl/gpu_device.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/driver/allocation_table.h"
#include "runtime/driver/free_memory.h"
#include "runtime/driver/gpu_features.h"
#include "runtime/driver/intel_gpus.h"
#include "runtime/driver/library.h"
#include "runtime/driver/limits.h"
#include "runtime/driver/mapped_memory.h"
#include "runtime/driver/opencl/builder.h"

namespace jaxe::driver::opencl {
namespace {

constexpr uint32_t kAlignment = 64;
constexpr uint64_t kSvmCoarseGrain = 1 << 0;
constexpr uint64_t kSvmFineGrain = 1 << 1;
constexpr uint64_t kReadWrite = 1 << 0;
constexpr uint64_t kFineGrainBuffer = 1 << 10;
// CL_MEM_FLAGS, CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL.
constexpr uint64_t kUnrestrictedSize[] = {0x1101, 1 << 23, 0};
// Other vendors allow larger groups only for kernels that need few registers.
constexpr int64_t kPortableGroupSize = 256;
constexpr int64_t kUsualWorkItemsPerUnit = 2048;
constexpr int64_t kBounceBytes = int64_t{4} << 20;

// The pinned memory of all GPUs. Intel's driver ends the process if a copy names another GPU's.
AllocationTable& all_pinned() {
  static auto* const table = new AllocationTable;
  return *table;
}

Features find_features(const Context& context, const DeviceInfo& info) {
  Features features = features_in(context.text(kDeviceExtensions));
  // The others are Intel's, and for its GPUs' sub-groups.
  if (!context.is_intel_gpu || info.target.sub_group_sizes.empty())
    return features.has(Feature::kIntegerDot) ? Features::of({Feature::kIntegerDot}) : Features();
  // OpenCL has no query for the registers.
  if (is_xe_hp_or_later(context.number(kDeviceThreadsPerEu)))
    features.add(Feature::kLargeRegisters);
  // Debian 12's driver lists split barriers, and cannot link a kernel that has one.
  if (info.driver_version.starts_with("22."))
    features = features.without(Features::of({Feature::kSplitBarrier}));
  return features;
}

DeviceInfo describe_gpu(const Context& context, size_t position) {
  DeviceInfo info = context.describe(
      gpu_target(intel_family(static_cast<uint32_t>(context.number(kDevicePciId)))));
  info.is_integrated = context.number(kDeviceHostUnifiedMemory) != 0;
  std::string uuid(16, '\0');
  if (context.api.get_device_info(context.device, kDeviceUuid, uuid.size(), uuid.data(), nullptr)) {
    uuid = concat(info.name, position);
  }
  info.node_id = digest_of(uuid).low;
  Target& target = info.target;
  target.resident_work_items = target.compute_units * kUsualWorkItemsPerUnit;
  if (!context.is_intel_gpu) {
    target.max_work_group_size = std::min(target.max_work_group_size, kPortableGroupSize);
  } else if (const int64_t eus_per_unit = context.number(kDeviceEusPerSubSlice)) {
    const int64_t eus = info.vector_engines = target.compute_units;
    info.clock_mhz = context.number(kDeviceClockMhz);
    target.compute_units = static_cast<int>(std::max<int64_t>(1, eus / eus_per_unit));
    target.resident_work_items = eus * context.number(kDeviceThreadsPerEu) * kWorkItemsPerThread;
  }
  target.features = find_features(context, info);
  return info;
}

class GpuDevice final : public Device {
 public:
  GpuDevice(const Api& api, Handle id, size_t position)
      : context_(api, id),
        info_(describe_gpu(context_, position)),
        builder_(context_, concat(context_.number(kDevicePciId)), false),
        reaches_host_(context_.has_usm ||
                      (context_.number(kDeviceSvmCapabilities) & kSvmFineGrain)) {}

  bool has_pointers() const {
    return context_.has_usm || (context_.number(kDeviceSvmCapabilities) & kSvmCoarseGrain);
  }

  const DeviceInfo& info() const override { return info_; }
  Builder& builder() override { return builder_; }
  std::unique_ptr<Queue> create_queue() override { return std::make_unique<GpuQueue>(*this); }
  NativeDevice native() override { return context_.native(); }

  void* allocate(int64_t size, MemoryKind kind) override {
    check_not_forked();
    if (kind != MemoryKind::kDevice && !reaches_host_) return host_only_.allocate(size, kind);
    if (!can_hold(info_, kind, size)) return nullptr;
    void* base = context_.has_usm ? allocate_usm(size, kind) : allocate_svm(size, kind);
    if (base && kind == MemoryKind::kHost) all_pinned().add({{base, size, kind}});
    return base ? table_.add({{base, size, kind}}) : nullptr;
  }

  void release(void* base) override {
    if (host_only_.find(base)) return host_only_.release(base);
    if (table_.remove(base).kind == MemoryKind::kHost) all_pinned().remove(base);
    if (is_forked_child()) return;
    if (context_.has_usm) {
      context_.api.usm_free(context_.handle(), base);
    } else {
      context_.api.svm_free(context_.handle(), base);
    }
  }

  std::optional<int64_t> free_bytes() const override {
    return info_.is_integrated ? std::optional(free_ram()) : std::nullopt;
  }

  std::optional<Allocation> find_allocation(const void* pointer) const override {
    const auto allocation = table_.find(pointer);
    return allocation ? allocation : host_only_.find(pointer);
  }

  Export export_memory(void* /*base*/) override { refuse_sharing(); }
  void* import_memory(const Export& /*exported*/) override { refuse_sharing(); }

 private:
  class GpuQueue final : public Queue {
   public:
    explicit GpuQueue(const GpuDevice& device)
        : device_(device), api_(device.context_.api), queue_(device.context_.create_queue()) {}

    void launch(const Kernel& kernel, std::span<void* const> arguments, int64_t group_count,
                int64_t group_size) override {
      check_launch(device_.info_.target, kernel, arguments.size(), group_count, group_size);
      for (void* argument : arguments) {
        if (device_.reaches_host_ || !device_.host_only_.find(argument)) continue;
        unimplemented("the kernels of ", device_.info_.name, " cannot use host memory");
      }
      if (group_count <= 0) return;
      static_cast<const ClKernel&>(kernel).enqueue(native_handle(), arguments, group_count,
                                                   group_size);
    }

    void copy(void* destination, const void* source, int64_t size) override {
      if (size == 0) return;
      if (!all_pinned().find(source) || device_.table_.find(source)) {
        return enqueue_copy(destination, source, size);
      }
      finish();
      std::string bounced;
      for (int64_t start = 0; start < size; start += kBounceBytes) {
        bounced.assign(static_cast<const char*>(source) + start,
                       std::min(kBounceBytes, size - start));
        enqueue_copy(static_cast<char*>(destination) + start, bounced.data(), std::ssize(bounced));
        finish();
      }
    }

    void finish() override { check(api_.finish(native_handle()), "finish a queue's work"); }

    void* native_handle() override {
      check_not_forked();
      return queue_.get();
    }

   private:
    void enqueue_copy(void* destination, const void* source, int64_t size) {
      const Api::Copy enqueue = device_.context_.has_usm ? api_.usm_copy : api_.svm_copy;
      check(enqueue(native_handle(), 0, destination, source, size, 0, nullptr, nullptr),
            "copy memory");
    }

    const GpuDevice& device_;
    const Api& api_;
    Owned queue_;
  };

  [[noreturn]] static void refuse_sharing() {
    unimplemented("OpenCL cannot share a GPU's memory between processes; Level Zero can");
  }

  void* allocate_usm(int64_t size, MemoryKind kind) {
    const Api& api = context_.api;
    const uint64_t* properties =
        size > context_.number(kDeviceMaxAllocationSize) ? kUnrestrictedSize : nullptr;
    if (kind == MemoryKind::kHost) {
      return api.usm_allocate_host(context_.handle(), properties, size, kAlignment, nullptr);
    }
    const Api::AllocateOnDevice allocate =
        kind == MemoryKind::kDevice ? api.usm_allocate_device : api.usm_allocate_shared;
    return allocate(context_.handle(), context_.device, properties, size, kAlignment, nullptr);
  }

  void* allocate_svm(int64_t size, MemoryKind kind) {
    const uint64_t flags = kReadWrite | (kind == MemoryKind::kDevice ? 0 : kFineGrainBuffer);
    return context_.api.svm_allocate(context_.handle(), flags, size, kAlignment);
  }

  Context context_;
  DeviceInfo info_;
  ClBuilder builder_;
  // Otherwise host memory is ordinary pages, which serve for copies only.
  bool reaches_host_;
  AllocationTable table_;
  MappedMemory host_only_{false};
};

}  // namespace

std::vector<std::shared_ptr<Device>> find_gpus(const std::string& library, bool any_type) {
  auto api = std::make_unique<Api>(library);
  const uint64_t type = any_type ? kAnyDeviceType : kDeviceTypeGpu;
  uint32_t count = 0;
  if (api->get_device_ids(api->platform, type, 0, nullptr, &count) != 0 || count == 0) {
    fail(ErrorCode::kNotFound, library, " finds no GPU");
  }
  std::vector<Handle> ids(count);
  check(api->get_device_ids(api->platform, type, count, ids.data(), nullptr), "list the devices");
  const Api& kept = *api.release();  // as long as the library
  std::vector<std::shared_ptr<Device>> devices;
  for (Handle id : ids) {
    auto device = std::make_shared<GpuDevice>(kept, id, devices.size());
    if (device->has_pointers()) devices.push_back(std::move(device));
  }
  if (devices.empty()) fail(ErrorCode::kNotFound, library, " has no shared virtual memory");
  return devices;
}

}  // namespace jaxe::driver::opencl
