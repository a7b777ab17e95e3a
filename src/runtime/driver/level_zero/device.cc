#include "runtime/driver/level_zero/device.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "runtime/driver/intel_gpus.h"
#include "runtime/driver/level_zero/builder.h"
#include "runtime/driver/level_zero/features.h"
#include "runtime/driver/level_zero/queue.h"
#include "runtime/driver/library.h"

namespace jaxe::driver::level_zero {
namespace {

constexpr uint32_t kGpusOnly = 1;

Target describe_target(const Context& context, const Ocloc& ocloc) {
  const DeviceProperties& device = context.properties;
  const ComputeProperties compute = query(context.api.get_compute_properties, context.device);
  const ModuleProperties module = query(context.api.get_module_properties, context.device);
  Target target = gpu_target(intel_family(device.device_id));
  target.has_fp64 = module.flags & ModuleProperties::kFp64;
  target.compute_units =
      static_cast<int>(std::max(1U, device.slices * device.sub_slices_per_slice));
  target.resident_work_items =
      kWorkItemsPerThread * target.compute_units * device.eus_per_sub_slice * device.threads_per_eu;
  target.sub_group_sizes.assign(compute.sub_group_sizes,
                                compute.sub_group_sizes + compute.sub_group_size_count);
  std::sort(target.sub_group_sizes.begin(), target.sub_group_sizes.end());
  target.features = find_features(context, ocloc, target);
  target.max_work_items = std::min<int64_t>(target.max_work_items, compute.max_group_count[0]);
  target.max_work_group_size = std::min(compute.max_total_group_size, compute.max_group_size[0]);
  target.local_memory_bytes = compute.local_memory_bytes;
  target.max_argument_bytes = module.max_argument_bytes;
  return target;
}

uint64_t node_id_of(const DeviceProperties& device) {
  return digest_of({device.uuid, sizeof device.uuid}).low;
}

DeviceInfo describe(const Context& context, const Ocloc& ocloc) {
  const DeviceProperties& device = context.properties;
  const uint32_t version = query(context.api.get_driver_properties, context.driver).version;
  DeviceInfo info{
      .name = {device.name, strnlen(device.name, sizeof device.name)},
      .vendor = "Intel(R) Corporation",
      .driver_version = concat(version >> 24, ".", version >> 16 & 0xff, ".", version & 0xffff),
      .backend = Backend::kLevelZero,
      .is_integrated = context.is_integrated(),
      .node_id = node_id_of(device),
      .clock_mhz = device.clock_rate,
      .vector_engines =
          int64_t{device.slices} * device.sub_slices_per_slice * device.eus_per_sub_slice,
      .target = describe_target(context, ocloc)};
  for (const auto& memory :
       query_list<MemoryProperties>(context.api.get_memories, context.device)) {
    info.memory_bytes += static_cast<int64_t>(memory.bytes);
  }
  return info;
}

class ZeDevice final : public Device {
 public:
  ZeDevice(const Api& api, const Ocloc& ocloc, Handle driver, Handle device, bool has_tiles)
      : context_(api, driver, device),
        info_(describe(context_, ocloc)),
        builder_(context_, ocloc, info_),
        has_tiles_(has_tiles) {}

  const DeviceInfo& info() const override { return info_; }
  Builder& builder() override { return builder_; }
  std::unique_ptr<Queue> create_queue() override { return make_queue(context_, info_.target); }
  NativeDevice native() override { return {context_.driver, context_.device, context_.handle()}; }

  // A GPU that this process cannot see is out of reach: there is no handle to ask about.
  bool can_reach(uint64_t node_id) const override {
    check_not_forked();
    // Such a driver answers by running a copy of its own, which can end the process.
    if (context_.version <= api_version(1, 3)) return false;
    const Api& api = context_.api;
    for (Handle card : query_list<Handle>(api.get_devices, context_.driver)) {
      std::vector<Handle> parts = query_list<Handle>(api.get_tiles, card);
      parts.push_back(card);
      for (Handle part : parts) {
        if (node_id_of(query(api.get_device_properties, part)) != node_id) continue;
        uint8_t answer = 0;
        return api.can_access_peer(context_.device, part, &answer) == 0 && answer != 0;
      }
    }
    return false;
  }

  void* allocate(int64_t size, MemoryKind kind) override {
    return can_hold(info_, kind, size) ? context_.allocate(size, kind) : nullptr;
  }

  std::optional<int64_t> free_bytes() const override {
    return info_.is_integrated ? free_ram() : context_.usable_bytes();
  }

  std::shared_ptr<void> borrow(void* data, int64_t size) override {
    return context_.borrow(data, size);
  }

  void release(void* base) override { context_.release(base); }

  std::optional<Allocation> find_allocation(const void* pointer) const override {
    return context_.find(pointer);
  }

  void pin(void* base, int64_t size) override {
    call_extension("zexDriverImportExternalPointer", base, static_cast<size_t>(size));
  }

  void unpin(void* base) override { call_extension("zexDriverReleaseImportedPointer", base); }

  Export export_memory(void* base) override {
    if (has_tiles_) {
      unimplemented("memory that is striped over a card's tiles cannot be shared between ",
                    "processes: use each tile as a device, with ZE_FLAT_DEVICE_HIERARCHY=FLAT");
    }
    return context_.export_memory(base);
  }

  void* import_memory(const Export& exported) override { return context_.import_memory(exported); }

 private:
  // Does nothing where the driver lacks the function.
  template <typename... Arguments>
  void call_extension(const char* name, Arguments... arguments) {
    check_not_forked();
    void* address = nullptr;
    if (context_.api.get_extension(context_.driver, name, &address) != 0 || !address) return;
    // The call bypasses the loader, which wraps handles when it has several drivers.
    Handle driver = context_.driver;
    const auto translate = context_.api.translate_handle;
    if (translate && translate(kDriverHandle, context_.driver, &driver) != 0) return;
    reinterpret_cast<Result (*)(Handle, Arguments...)>(address)(driver, arguments...);
  }

  Context context_;
  DeviceInfo info_;
  ZeBuilder builder_;
  bool has_tiles_;
};

}  // namespace

std::vector<Gpu> find_gpus() {
  static const Api api;
  if (api.init(kGpusOnly) != 0) fail(ErrorCode::kNotFound, "Level Zero finds no GPU");
  static const Ocloc ocloc;
  std::vector<Gpu> gpus;
  for (Handle driver : query_list<Handle>(api.get_drivers)) {
    for (Handle device : query_list<Handle>(api.get_devices, driver)) {
      const DeviceProperties properties = query(api.get_device_properties, device);
      if (properties.type != DeviceProperties::kGpu || properties.vendor_id != kIntelVendorId) {
        continue;
      }
      Gpu& gpu = gpus.emplace_back();
      for (Handle tile : query_list<Handle>(api.get_tiles, device)) {
        gpu.tiles.push_back(std::make_shared<ZeDevice>(api, ocloc, driver, tile, false));
      }
      gpu.whole = std::make_shared<ZeDevice>(api, ocloc, driver, device, gpu.tiles.size() > 1);
    }
  }
  if (gpus.empty()) fail(ErrorCode::kNotFound, "Level Zero finds no Intel GPU");
  return gpus;
}

}  // namespace jaxe::driver::level_zero
