// The stand-in's driver and devices.

#include <cstdio>
#include <cstring>
#include <sstream>

#include "runtime/driver/emulated_memory.h"
#include "runtime/driver/opencl/search.h"
#include "stand_in.h"

namespace stand_in {

State& state() {
  static auto* const shared = new State;
  return *shared;
}

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

int minor_version() { return std::stoi(variable("STAND_IN_MINOR_VERSION", "3")); }

bool is_lost() {
  const std::string limit = variable("STAND_IN_LOST_AFTER");
  return !limit.empty() && state().counts["launches"] > std::stoi(limit);
}

bool can_reach(ze_device_handle_t device, ze_device_handle_t peer) {
  return device->card == peer->card || variable("STAND_IN_PEERS") != "tiles";
}

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "Level Zero's specification is broken: %s\n", rule);
  std::abort();
}

namespace {

using Devices = std::vector<ze_device_handle_t>;

std::vector<std::string> list_in(const std::string& text) {
  std::istringstream stream(text);
  std::vector<std::string> items;
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

bool is_dg2(ze_device_handle_t device) {
  return device->kind != "integrated" && !variable("STAND_IN_DG2").empty();
}

Devices make_devices() {
  const bool composite = variable("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE";
  Devices all;
  int card = 0;
  for (const std::string& kind : list_in(variable("STAND_IN_GPUS", "card"))) {
    Devices tiles;
    for (int tile = 0; kind == "tiled" && tile < 2; ++tile) {
      tiles.push_back(new _ze_device_handle_t{kind, card, tile});
    }
    if (composite || tiles.empty()) tiles = {new _ze_device_handle_t{kind, card, -1, tiles}};
    all.insert(all.end(), tiles.begin(), tiles.end());
    ++card;
  }
  Devices visible;
  for (const std::string& number : list_in(variable("ZE_AFFINITY_MASK"))) {
    visible.push_back(all.at(std::stoi(number)));
  }
  return visible.empty() ? all : visible;
}

template <typename Item>
ze_result_t answer_list(const std::vector<Item>& items, uint32_t* count, Item* answer) {
  if (*count == 0 || *count > items.size()) *count = items.size();
  if (answer) std::copy_n(items.begin(), *count, answer);
  return ZE_RESULT_SUCCESS;
}

template <typename Properties>
ze_result_t answer(Properties* properties, const Properties& value) {
  require_type(properties, value.stype);
  *properties = value;
  return ZE_RESULT_SUCCESS;
}

// Intel's extensions of the module properties, which the specification's headers lack.
struct Extension {
  uint32_t type;
  void* next;
  uint32_t number;  // flags, or the length of the list
  uint32_t* list;   // not in every extension
};

void answer_extension(Extension& extension) {
  constexpr uint32_t kRegisterFile = 0x30010;
  constexpr uint32_t kDotProducts = 0x30013;
  const std::string flags = variable("STAND_IN_DOT_FLAGS");
  if (extension.type == kDotProducts && !flags.empty()) extension.number = std::stoi(flags);
  std::vector<uint32_t> sizes;
  for (const std::string& size : list_in(variable("STAND_IN_REGISTERS")))
    sizes.push_back(std::stoi(size));
  if (extension.type == kRegisterFile && !sizes.empty())
    answer_list(sizes, &extension.number, extension.list);
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

void _ze_context_handle_t::use_with(ze_device_handle_t user) {
  require(!device || device == user, "jaxe promises a context for each device");
  device = user;
}

int64_t stand_in_count(const char* what) {
  const auto held = lock();
  return state().counts[what];
}

ze_result_t zeInit(ze_init_flags_t) {
  return variable("STAND_IN_GPUS", "card").empty() ? ZE_RESULT_ERROR_UNINITIALIZED
                                                   : ZE_RESULT_SUCCESS;
}

// The first driver has no devices, as that of a neural processor has no GPUs.
ze_result_t zeDriverGet(uint32_t* count, ze_driver_handle_t* drivers) {
  const auto driver = [](uintptr_t number) { return reinterpret_cast<ze_driver_handle_t>(number); };
  return answer_list<ze_driver_handle_t>({driver(1), driver(2)}, count, drivers);
}

ze_result_t zeDriverGetApiVersion(ze_driver_handle_t, ze_api_version_t* version) {
  *version = static_cast<ze_api_version_t>(ZE_MAKE_VERSION(1, minor_version()));
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetProperties(ze_driver_handle_t, ze_driver_properties_t* properties) {
  return answer(properties,
                {.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES, .driverVersion = 0x01030007});
}

// The loader's handles wrap the driver's own, which are all that its extensions understand.
extern "C" ZE_APIEXPORT ze_result_t zelLoaderTranslateHandle(uint32_t kind, void*,
                                                             void** unwrapped) {
  require(kind == 0, "only a driver's handle is translated");
  *unwrapped = &state();
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetExtensionFunctionAddress(ze_driver_handle_t, const char* name,
                                                void** address) {
  if (std::strcmp(name, "zexDriverImportExternalPointer") != 0)
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
  *address = reinterpret_cast<void*>(+[](void* driver, void*, size_t) {
    require(driver == &state(), "an extension must be given the driver's own handle");
    const auto held = lock();
    ++state().counts["pins"];
    return ZE_RESULT_SUCCESS;
  });
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t* count, ze_device_handle_t* devices) {
  static const Devices all = make_devices();
  return answer_list(reinterpret_cast<uintptr_t>(driver) == 1 ? Devices() : all, count, devices);
}

ze_result_t zeDeviceGetSubDevices(ze_device_handle_t device, uint32_t* count,
                                  ze_device_handle_t* tiles) {
  return answer_list(device->tiles, count, tiles);
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t* properties) {
  ze_device_properties_t value{
      .stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
      .type = ZE_DEVICE_TYPE_GPU,
      .vendorId = 0x8086,
      .deviceId = is_dg2(device) ? 0x56a0U : 0x7d55U,
      .flags = device->kind == "integrated" ? uint32_t{ZE_DEVICE_PROPERTY_FLAG_INTEGRATED} : 0U,
      .coreClockRate = 2000,
      .maxMemAllocSize = jaxe::driver::kLargestSmallAllocation,
      .numThreadsPerEU = 8,
      .numEUsPerSubslice = 16,
      .numSubslicesPerSlice = 4,
      .numSlices = 2,
      .uuid = {{static_cast<uint8_t>(device->card), static_cast<uint8_t>(device->tile)}}};
  struct Usable {
    uint32_t type;
    void* next;
    uint64_t bytes;
  };
  auto* usable = static_cast<Usable*>(properties->pNext);
  const std::string mib = variable("STAND_IN_USABLE_MIB");
  if (usable && usable->type == 0x20041 && !mib.empty()) usable->bytes = std::stoull(mib) << 20;
  const std::string tile = device->tile < 0 ? "" : "." + std::to_string(device->tile);
  const std::string name = device->kind + " " + std::to_string(device->card) + tile;
  std::snprintf(value.name, sizeof value.name, "%s",
                variable("STAND_IN_NAME", name.c_str()).c_str());
  return answer(properties, value);
}

ze_result_t zeDeviceGetComputeProperties(ze_device_handle_t,
                                         ze_device_compute_properties_t* properties) {
  return answer(properties, {.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES,
                             .maxTotalGroupSize = 1024,
                             .maxGroupSizeX = 1024,
                             .maxGroupCountX = UINT32_MAX,
                             .maxSharedLocalMemory = 64 << 10,
                             .numSubGroupSizes = 3,
                             .subGroupSizes = {32, 8, 16}});
}

ze_result_t zeDeviceGetModuleProperties(ze_device_handle_t device,
                                        ze_device_module_properties_t* properties) {
  for (void* next = properties->pNext; next; next = static_cast<Extension*>(next)->next)
    answer_extension(*static_cast<Extension*>(next));
  return answer(properties, {.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES,
                             .flags = is_dg2(device) ? 0U : uint32_t{ZE_DEVICE_MODULE_FLAG_FP64},
                             .maxArgumentsSize = 2048});
}

ze_result_t zeDeviceGetCommandQueueGroupProperties(ze_device_handle_t, uint32_t* count,
                                                   ze_command_queue_group_properties_t* groups) {
  constexpr ze_structure_type_t kType = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
  constexpr uint32_t kCopy = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
  constexpr uint32_t kCompute = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
  return answer_list<ze_command_queue_group_properties_t>(
      {{kType, nullptr, kCopy, 0, 1}, {kType, nullptr, kCopy | kCompute, 0, 1}}, count, groups);
}

ze_result_t zeDeviceGetMemoryProperties(ze_device_handle_t, uint32_t* count,
                                        ze_device_memory_properties_t* memories) {
  const ze_device_memory_properties_t half{.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES,
                                           .totalSize = uint64_t{3} << 30};
  return answer_list({half, half}, count, memories);
}

ze_result_t zeDeviceCanAccessPeer(ze_device_handle_t device, ze_device_handle_t peer,
                                  ze_bool_t* answer) {
  *answer = can_reach(device, peer);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetStatus(ze_device_handle_t) {
  const auto held = lock();
  return is_lost() ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

ze_result_t zeContextCreate(ze_driver_handle_t, const ze_context_desc_t* description,
                            ze_context_handle_t* context) {
  require_type(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
  const auto held = lock();
  ++state().counts["contexts"];
  const auto cpu = jaxe::driver::opencl::cpu_platform()->open_device(
      {.shareable_memory = true, .parallel_builds = false});
  // As in Intel's driver, contexts share one address space.
  static const auto memory = jaxe::driver::emulate_device_memory(cpu, jaxe::emulated_gpu("dg2"));
  *context = new _ze_context_handle_t{memory};
  return ZE_RESULT_SUCCESS;
}
