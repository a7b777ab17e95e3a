// The plugin, the client, its devices and their memories.

#include <mutex>

#include "base/archive.h"
#include "pjrt/api.h"
#include "pjrt/objects.h"

namespace jaxe::pjrt {
namespace {

// The jaxlib that serialises a program for us also reads it back, so its newest format will do.
constexpr int64_t kAnyVersion[] = {999, 0, 0};

std::mutex user_data_mutex;

void* get_user_data(Memory* memory, const void* key) {
  const std::lock_guard lock(user_data_mutex);
  const auto entry = memory->user_data.find(key);
  return entry == memory->user_data.end() ? nullptr : entry->second.get();
}

void set_user_data(Memory* memory, const void* key, void* data, void (*destroy)(void*)) {
  std::shared_ptr<void> held(
      data, destroy ? destroy : [](void*) {});
  const std::lock_guard lock(user_data_mutex);
  memory->user_data[key].swap(held);
}

constexpr struct MemoryFunctions {
  Header header{sizeof(MemoryFunctions)};
  size_t instance_size = sizeof(void*);
  decltype(&get_user_data) get = get_user_data;
  decltype(&set_user_data) set = set_user_data;
} kMemoryFunctions;

struct AttributesArgs {
  Header header;
  List<NamedValue> attributes;
};

struct CreateArgs {
  Header header;
  List<NamedValue> options;
  void* key_value_store[4];
  Client* client;
};

struct LookupArgs {
  Header header;
  Client* self;
  int id;
  Device* device;
};

struct AssignmentArgs {
  Header header;
  Client* self;
  int replicas;
  int partitions;
  size_t capacity;
  int* device_ids;
};

struct DeviceAttributes {
  List<NamedValue> values;
  void* owner;
  void (*release)(void*);
};

struct Statistic {
  int64_t value;
  bool is_set;
};

struct MemoryStatsArgs {
  Header header;
  Device* self;
  int64_t in_use;
  Statistic statistics[11];
};

void report_memory(MemoryStatsArgs& args) {
  const runtime::MemoryStats stats = args.self->runtime->default_memory().pool->stats();
  args.in_use = stats.in_use;
  const Statistic unknown{0, false};
  const Statistic statistics[] = {{stats.peak_in_use, true},
                                  {stats.allocation_count, true},
                                  {stats.largest_block, true},
                                  {stats.limit, true},
                                  unknown,  // reserved
                                  unknown,  // peak reserved
                                  unknown,  // reservable
                                  unknown,  // largest free block
                                  {stats.held, true},
                                  {stats.peak_held, true},
                                  unknown};  // peak allocated
  for (size_t index = 0; index < std::size(statistics); ++index) {
    Statistic& field = args.statistics[index];
    if (has_field(args, field.is_set)) field = statistics[index];
  }
}

void define_description_entries(Api& api) {
  api.define("DeviceDescription_Id",
             [](Query<Device, int>& args) { args.answer = args.self->runtime->id(); });
  api.define("DeviceDescription_ProcessIndex", [](Query<Device, int>& args) { args.answer = 0; });
  api.define("DeviceDescription_Attributes", [](Query<Device, CountedList<NamedValue>>& args) {
    args.answer = args.self->attributes;
  });
  api.define("DeviceDescription_Kind", [](Query<Device, Text>& args) {
    args.answer = Text(args.self->runtime->info().name);
  });
  api.define("DeviceDescription_DebugString",
             [](Query<Device, Text>& args) { args.answer = Text(args.self->debug_text); });
  api.define("DeviceDescription_ToString",
             [](Query<Device, Text>& args) { args.answer = Text(args.self->text); });
}

void define_device_entries(Api& api) {
  api.define("Device_GetDescription",
             [](Query<Device, Device*>& args) { args.answer = args.self; });
  api.define("Device_GetAttributes", [](Query<Device, DeviceAttributes>& args) {
    args.answer = {args.self->attributes, nullptr, [](void*) {}};
  });
  api.define("Device_IsAddressable", [](Query<Device, bool>& args) { args.answer = true; });
  api.define("Device_LocalHardwareId",
             [](Query<Device, int>& args) { args.answer = args.self->runtime->id(); });
  api.define("Device_AddressableMemories",
             [](Query<Device, List<Memory*>>& args) { args.answer = args.self->memories; });
  api.define("Device_DefaultMemory",
             [](Query<Device, Memory*>& args) { args.answer = args.self->memories.front(); });
  api.define("Device_MemoryStats", [](MemoryStatsArgs& args) { report_memory(args); });
}

void define_memory_entries(Api& api) {
  api.define("Memory_Id", [](Query<Memory, int>& args) { args.answer = args.self->id; });
  api.define("Memory_Kind",
             [](Query<Memory, Text>& args) { args.answer = args.self->space->kind; });
  api.define("Memory_Kind_Id", [](Query<Memory, int>& args) { args.answer = args.self->kind_id; });
  for (const char* name : {"Memory_DebugString", "Memory_ToString"}) {
    api.define(name, [](Query<Memory, Text>& args) { args.answer = Text(args.self->text); });
  }
  api.define("Memory_AddressableByDevices", [](Query<Memory, List<Device*>>& args) {
    args.answer = std::span(&args.self->device, 1);
  });
}

}  // namespace

Memory::Memory(Device& owner, const runtime::MemorySpace& memory_space, int kind_number)
    : functions(&kMemoryFunctions),
      device(&owner),
      space(&memory_space),
      kind_id(kind_number),
      id(static_cast<int>(owner.runtime->id() * owner.runtime->memory_spaces().size()) + kind_id),
      text(concat("OneapiMemory(id=", id, ", kind=", space->kind, ")")) {}

Device::Device(std::unique_ptr<runtime::Device> opened)
    : runtime(std::move(opened)),
      text(concat("OneapiDevice(id=", runtime->id(), ")")),
      debug_text(concat("oneapi:", runtime->id())) {
  for (const runtime::MemorySpace& space : runtime->memory_spaces()) {
    memories.push_back(&owned_memories.emplace_back(*this, space, memories.size()));
  }
  const driver::DeviceInfo& info = runtime->info();
  attributes = {{"device_vendor", std::string_view(info.vendor)},
                {"architecture", std::string_view(info.target.name)},
                {"core_count", int64_t{info.target.compute_units}}};
}

Memory& Device::memory_of(const runtime::MemorySpace& space) {
  return *memories[&space - runtime->memory_spaces().data()];
}

Client::Client(std::span<const NamedValue> options) : settings(Settings::from_environment()) {
  std::optional<std::span<const int64_t>> visible;
  for (const NamedValue& option : options) {
    const std::string_view name = option.name.view();
    if (name == "visible_devices" && option.type == NamedValue::Type::kIntegers) {
      visible = {option.integers, option.count};
    }
    if (name == "num_nodes" && option.type == NamedValue::Type::kInteger && option.integer > 1) {
      unimplemented("jaxe does not run programs across processes");
    }
  }
  for (std::unique_ptr<runtime::Device>& opened : runtime::open_devices(settings)) {
    if (visible && !contains(*visible, opened->id())) continue;
    Device& device = owned_devices.emplace_back(std::move(opened));
    devices.push_back(&device);
    memories.insert(memories.end(), device.memories.begin(), device.memories.end());
  }
  if (devices.empty()) invalid("jax_oneapi_visible_devices names no device that exists");
  // JAX keys its compilation cache on this, and looks for the word "oneapi" in it.
  const driver::DeviceInfo& info = devices.front()->runtime->info();
  version = concat(
      "oneapi jaxe " JAXE_VERSION " (build ", archive::build_identity().substr(0, 12), "), driver ",
      info.driver_version, ", target ", info.target.name, " with ", info.target.compute_units,
      " compute units", settings.debug.unfused ? ", unfused" : "",
      settings.debug.checked ? ", checked" : "", settings.debug.specialized ? ", specialized" : "");
}

// A task of one device may be reading the memory of another.
Client::~Client() {
  for (Device* device : devices) device->runtime->stream().cancel();
  for (Device* device : devices) device->runtime->stream().wait_until_idle();
}

Device& Client::device_with_id(int64_t id) const {
  for (Device* device : devices) {
    if (device->runtime->id() == id) return *device;
  }
  invalid("no oneAPI device has the id ", id);
}

void define_client_entries(Api& api) {
  api.define("Plugin_Initialize", [](Header& /*nothing to do*/) {});
  api.define("Plugin_Attributes", [](AttributesArgs& args) {
    static const std::array attributes{
        NamedValue("stablehlo_current_version", std::span<const int64_t>(kAnyVersion))};
    args.attributes = attributes;
  });

  api.define("Client_Create",
             [](CreateArgs& args) { args.client = new Client(args.options.view()); });
  api.define_destructor<Client>("Client_Destroy");
  api.define("Client_PlatformName",
             [](Query<Client, Text>& args) { args.answer = Text("oneapi"); });
  api.define("Client_PlatformVersion",
             [](Query<Client, Text>& args) { args.answer = Text(args.self->version); });
  api.define("Client_ProcessIndex", [](Query<Client, int>& args) { args.answer = 0; });
  api.define("Client_UpdateGlobalProcessInfo", [](Action<Client>& /*has no peers*/) {});
  for (const char* name : {"Client_Devices", "Client_AddressableDevices"}) {
    api.define(name, [](Query<Client, List<Device*>>& args) { args.answer = args.self->devices; });
  }
  for (const char* name : {"Client_LookupDevice", "Client_LookupAddressableDevice"}) {
    api.define(name, [](LookupArgs& args) { args.device = &args.self->device_with_id(args.id); });
  }
  api.define("Client_AddressableMemories",
             [](Query<Client, List<Memory*>>& args) { args.answer = args.self->memories; });
  api.define("Client_DefaultDeviceAssignment", [](AssignmentArgs& args) {
    const auto count = static_cast<size_t>(int64_t{args.replicas} * args.partitions);
    if (count > args.self->devices.size() || count > args.capacity) {
      invalid("cannot assign ", count, " devices out of ", args.self->devices.size());
    }
    for (size_t index = 0; index < count; ++index) {
      args.device_ids[index] = args.self->devices[index]->runtime->id();
    }
  });

  define_description_entries(api);
  define_device_entries(api);
  define_memory_entries(api);
}

}  // namespace jaxe::pjrt
