// The plugin, the client, its devices and their memories.

#include <algorithm>
#include <mutex>

#include "base/archive.h"
#include "plugin/pjrt/api.h"
#include "plugin/pjrt/objects.h"
#include "plugin/service/libraries.h"
#include "runtime/cluster/job.h"
#include "runtime/driver/library.h"
#include "runtime/driver/nominal_peaks.h"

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
  StoreCallbacks store;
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
  const runtime::MemoryStats stats = args.self->default_memory().space->pool->stats();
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
  api.define("DeviceDescription_Id", [](Query<Device, int>& args) { args.answer = args.self->id; });
  api.define("DeviceDescription_ProcessIndex",
             [](Query<Device, int>& args) { args.answer = args.self->process_index; });
  api.define("DeviceDescription_Attributes", [](Query<Device, CountedList<NamedValue>>& args) {
    args.answer = args.self->attributes;
  });
  api.define("DeviceDescription_Kind",
             [](Query<Device, Text>& args) { args.answer = Text(args.self->kind); });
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
  api.define("Device_IsAddressable",
             [](Query<Device, bool>& args) { args.answer = args.self->is_addressable(); });
  api.define("Device_LocalHardwareId",
             [](Query<Device, int>& args) { args.answer = args.self->hardware_id; });
  api.define("Device_AddressableMemories",
             [](Query<Device, List<Memory*>>& args) { args.answer = args.self->memories; });
  api.define("Device_DefaultMemory",
             [](Query<Device, Memory*>& args) { args.answer = &args.self->default_memory(); });
  api.define("Device_MemoryStats", [](MemoryStatsArgs& args) { report_memory(args); });
  api.define("Device_ClearMemoryStats",
             [](Action<Device>& args) { args.self->default_memory().space->pool->clear_stats(); });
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

struct ClientOptions {
  explicit ClientOptions(std::span<const NamedValue> options) {
    for (const NamedValue& option : options) {
      const std::string_view name = option.name.view();
      if (name == "visible_devices" && option.type == NamedValue::Type::kIntegers) {
        visible = {option.integers, option.count};
      }
      if (option.type != NamedValue::Type::kInteger) continue;
      const auto value = static_cast<int>(option.integer);
      if (name == "node_id") process_index = value;
      if (name == "num_nodes") process_count = value;
      if (name == "partition_index") partition = value;
    }
    // JAX's mock of several GPU processes gives a count, and no store.
    if (process_index < 0) process_count = 1;
  }

  std::optional<std::span<const int64_t>> visible;
  int process_index = -1;
  int process_count = 1;
  std::optional<int> partition;
};

cluster::Process describe_process(const ClientOptions& options,
                                  std::span<const std::unique_ptr<runtime::Device>> opened) {
  // JAX gives each process of a host one id, but each has CPU devices of its own.
  const bool chooses =
      options.visible && (options.process_count == 1 || !opened.front()->info().is_cpu);
  cluster::Process process{cluster::this_host(), options.partition, chooses};
  for (const std::unique_ptr<runtime::Device>& device : opened) {
    if (chooses && !contains(*options.visible, device->id())) continue;
    process.devices.push_back(cluster::Hardware::of(*device));
  }
  return process;
}

}  // namespace

Memory::Memory(Device& owner, const runtime::MemorySpace& memory_space, int kind_number)
    : functions(&kMemoryFunctions),
      device(&owner),
      space(&memory_space),
      kind_id(kind_number),
      id(static_cast<int>(owner.id * owner.runtime->memory_spaces().size()) + kind_id),
      text(concat("OneapiMemory(id=", id, ", kind=", space->kind, ")")) {}

Device::Device(const cluster::Member& member, int slice, std::unique_ptr<runtime::Device> opened)
    : id(member.id),
      process_index(member.process),
      hardware_id(member.hardware.id),
      kind(member.hardware.kind),
      vendor(member.hardware.vendor),
      architecture(member.hardware.architecture),
      coordinates{member.partition, member.process_index_in_partition, member.position},
      runtime(std::move(opened)),
      text(concat("OneapiDevice(id=", id, ")")),
      debug_text(concat("oneapi:", id)) {
  attributes = {{"device_vendor", std::string_view(vendor)},
                {"architecture", std::string_view(architecture)},
                {"core_count", int64_t{member.hardware.core_count}},
                {"coords", std::span<const int64_t>(coordinates)},
                {"partition_index", coordinates[0]},
                {"process_index_in_partition", coordinates[1]},
                {"local_id", coordinates[2]},
                {"slice_index", int64_t{slice}}};
  if (!runtime) return;
  if (runtime->info().clock_mhz > 0)
    attributes.emplace_back("clock_mhz", runtime->info().clock_mhz);
  for (const auto& [name, rate] : driver::nominal_peaks(runtime->info()))
    attributes.emplace_back(name, rate);
  runtime->set_global_id(id);
  for (const runtime::MemorySpace& space : runtime->memory_spaces()) {
    memories.push_back(&owned_memories.emplace_back(*this, space, memories.size()));
  }
}

Memory& Device::default_memory() const {
  if (!runtime) invalid(text, " belongs to process ", process_index, ", and is not addressable");
  return *memories.front();
}

Memory& Device::memory_of(const runtime::MemorySpace& space) {
  return *memories[&space - runtime->memory_spaces().data()];
}

Client::Client(std::span<const NamedValue> named_options, const StoreCallbacks& callbacks)
    : settings(Settings::from_environment()) {
  const ClientOptions options(named_options);
  const cluster::Store store =
      open_store(callbacks, options.process_index, options.process_count, settings.peer_timeout);
  process_index = store.process_index;
  std::vector<std::unique_ptr<runtime::Device>> opened = runtime::open_devices(settings);
  cluster::Topology topology = cluster::Topology::gather(store, describe_process(options, opened));
  for (const cluster::Process& process : topology.processes) {
    if (process.devices.empty()) invalid("jax_oneapi_visible_devices names no device that exists");
  }
  std::vector<runtime::Device*> own;
  for (const cluster::Member& member : topology.members) {
    const bool is_own = member.process == process_index;
    // jax.make_mesh refuses to span slices, so hosts are none unless the user says so.
    const int slice = topology.processes[member.process].partition.value_or(0);
    Device& device = owned_devices.emplace_back(
        member, slice, is_own ? std::move(opened[member.hardware.id]) : nullptr);
    devices.push_back(&device);
    if (!is_own) continue;
    addressable_devices.push_back(&device);
    own.push_back(device.runtime.get());
    memories.insert(memories.end(), device.memories.begin(), device.memories.end());
  }
  if (store.process_count > 1) {
    network = cluster::Job::join(std::move(topology), store, std::move(own), settings);
  }
  // JAX keys its compilation cache on this, and looks for the word "oneapi" in it.
  const driver::DeviceInfo& info = addressable_devices.front()->runtime->info();
  version = concat(
      "oneapi jaxe " JAXE_VERSION " (build ", archive::build_identity().substr(0, 12), "), driver ",
      info.driver_version, ", target ", info.target.name, " with ", info.target.compute_units,
      " compute units", settings.debug.unfused ? ", unfused" : "",
      settings.debug.checked ? ", checked" : "", settings.debug.specialized ? ", specialized" : "",
      settings.debug.emulated ? ", emulated" : "",
      describe_libraries(*addressable_devices.front()->runtime, settings));
}

// A task of one device may be reading the memory of another.
Client::~Client() {
  for (const auto stop : {&runtime::Stream::cancel, &runtime::Stream::wait_until_idle}) {
    for (Device* device : addressable_devices) {
      for (runtime::Stream* stream : device->runtime->streams()) (stream->*stop)();
    }
  }
}

Device& Client::device_with_id(int64_t id) const {
  for (Device* device : devices) {
    if (device->id == id) return *device;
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
             [](CreateArgs& args) { args.client = new Client(args.options.view(), args.store); });
  api.define("Client_Destroy", [](Action<Client>& args) {
    // A forked child would wait for threads that it does not have.
    if (!driver::is_forked_child()) delete args.self;
  });
  api.define("Client_PlatformName",
             [](Query<Client, Text>& args) { args.answer = Text("oneapi"); });
  api.define("Client_PlatformVersion",
             [](Query<Client, Text>& args) { args.answer = Text(args.self->version); });
  api.define("Client_ProcessIndex",
             [](Query<Client, int>& args) { args.answer = args.self->process_index; });
  api.define("Client_UpdateGlobalProcessInfo",
             [](Action<Client>& /*a job watches its peers itself*/) {});
  api.define("Client_Devices",
             [](Query<Client, List<Device*>>& args) { args.answer = args.self->devices; });
  api.define("Client_AddressableDevices", [](Query<Client, List<Device*>>& args) {
    args.answer = args.self->addressable_devices;
  });
  api.define("Client_LookupDevice",
             [](LookupArgs& args) { args.device = &args.self->device_with_id(args.id); });
  api.define("Client_LookupAddressableDevice", [](LookupArgs& args) {
    const std::vector<Device*>& own = args.self->addressable_devices;
    const auto found = std::ranges::find(own, args.id, &Device::hardware_id);
    if (found == own.end()) invalid("no oneAPI device of this process has the id ", args.id);
    args.device = *found;
  });
  api.define("Client_AddressableMemories",
             [](Query<Client, List<Memory*>>& args) { args.answer = args.self->memories; });
  api.define("Client_DefaultDeviceAssignment", [](AssignmentArgs& args) {
    const auto count = static_cast<size_t>(int64_t{args.replicas} * args.partitions);
    if (count > args.self->devices.size() || count > args.capacity) {
      invalid("cannot assign ", count, " devices out of ", args.self->devices.size());
    }
    for (size_t index = 0; index < count; ++index) {
      args.device_ids[index] = args.self->devices[index]->id;
    }
  });

  define_description_entries(api);
  define_device_entries(api);
  define_memory_entries(api);
}

}  // namespace jaxe::pjrt
