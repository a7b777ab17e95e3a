// What the opaque handles of the PJRT C API point to.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plugin/pjrt/abi.h"
#include "plugin/pjrt/key_value_store.h"
#include "runtime/collectives/network.h"
#include "runtime/core/buffer.h"
#include "runtime/core/user_data.h"

namespace jaxe::cluster {
struct Member;
}

namespace jaxe::pjrt {

struct Device;

struct Event {
  runtime::EventPtr event;
};

struct Memory {
  Memory(Device& owner, const runtime::MemorySpace& memory_space, int kind_number);

  const void* functions;  // PJRT_Memory starts with a table of them
  Device* device;
  const runtime::MemorySpace* space;
  int kind_id;
  int id;
  std::string text;
  std::map<const void*, std::shared_ptr<void>> user_data;
};

// Is its own PJRT_DeviceDescription too.
struct Device {
  // `opened` is null for a device of another process, which has no memories either.
  Device(const cluster::Member& member, int slice, std::unique_ptr<runtime::Device> opened);
  Device(const Device&) = delete;

  bool is_addressable() const { return runtime != nullptr; }
  // Raises an error for a device of another process.
  Memory& default_memory() const;
  Memory& memory_of(const runtime::MemorySpace& space);

  int id;  // in the whole job
  int process_index;
  int hardware_id;
  std::string kind;
  std::string vendor;
  std::string architecture;
  std::array<int64_t, 3> coordinates;  // the partition, the process in it, and the device in that
  std::unique_ptr<runtime::Device> runtime;
  std::deque<Memory> owned_memories;
  std::vector<Memory*> memories;
  std::vector<NamedValue> attributes;
  std::string text;
  std::string debug_text;
};

struct Client {
  Client(std::span<const NamedValue> options, const StoreCallbacks& callbacks);
  ~Client();

  Device& device_with_id(int64_t id) const;

  Settings settings;
  std::string version;
  int process_index = 0;
  std::deque<Device> owned_devices;
  std::vector<Device*> devices;
  std::vector<Device*> addressable_devices;
  std::vector<Memory*> memories;
  std::shared_ptr<runtime::Network> network;  // null unless there are other processes
};

struct Buffer : runtime::Buffer {
  Buffer(Shape shape, runtime::StoragePtr storage, Device& device)
      : runtime::Buffer(std::move(shape), std::move(storage)), memory(device.memory_of(space())) {}

  Memory& memory;
};

// The storage whose address this thread asked for last. jaxlib shows Python nothing else of a
// buffer, so this is how a DLPack export gets hold of it.
runtime::StoragePtr last_exposed_storage();

struct ExecuteContext {
  runtime::SharedContext entries = std::make_shared<ExecutionContext>();
};

// PJRT_Buffer_Type.
enum class ElementType : int {};
ElementType element_type_of(DType dtype);
DType dtype_of(ElementType type);

}  // namespace jaxe::pjrt
