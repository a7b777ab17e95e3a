// What the opaque handles of the PJRT C API point to.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "pjrt/abi.h"
#include "runtime/buffer.h"
#include "runtime/collectives/network.h"
#include "runtime/user_data.h"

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
  explicit Device(std::unique_ptr<runtime::Device> opened);
  Device(const Device&) = delete;

  Memory& memory_of(const runtime::MemorySpace& space);

  std::unique_ptr<runtime::Device> runtime;
  std::deque<Memory> owned_memories;
  std::vector<Memory*> memories;
  std::vector<NamedValue> attributes;
  std::string text;
  std::string debug_text;
};

struct Client {
  explicit Client(std::span<const NamedValue> options);
  ~Client();

  Device& device_with_id(int64_t id) const;

  Settings settings;
  std::string version;
  std::deque<Device> owned_devices;
  std::vector<Device*> devices;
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
