// Buffers and transfers.

#include <algorithm>

#include "base/check_shape.h"
#include "base/packing.h"
#include "plugin/pjrt/api.h"
#include "plugin/pjrt/objects.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"
#include "runtime/driver/library.h"

namespace jaxe::pjrt {
namespace {

// By PJRT_Buffer_Type, which starts at 1.
constexpr DType kElementTypes[] = {
    DType::kPred,   DType::kS8,       DType::kS16,           DType::kS32,        DType::kS64,
    DType::kU8,     DType::kU16,      DType::kU32,           DType::kU64,        DType::kF16,
    DType::kF32,    DType::kF64,      DType::kBF16,          DType::kC64,        DType::kC128,
    DType::kF8E5M2, DType::kF8E4M3FN, DType::kF8E4M3B11FNUZ, DType::kF8E5M2FNUZ, DType::kF8E4M3FNUZ,
    DType::kS4,     DType::kU4,       DType::kToken,         DType::kS2,         DType::kU2,
    DType::kF8E4M3, DType::kF8E3M4,   DType::kF8E8M0FNU,     DType::kF4E2M1FN,   DType::kS1,
    DType::kU1,     DType::kF6E2M3FN, DType::kF6E3M2FN,      DType::kF8E5M3FNU};

struct MemoryLayout {
  enum class Type : int { kTiled, kStrides };

  Header header;
  Header form_header;
  List<int64_t> numbers;  // minor to major, or byte strides
  const int64_t* tile_dims;
  const size_t* tile_ranks;
  size_t tile_count;
  Type type;
};

struct FromHostArgs {
  Header header;
  Client* client;
  const void* data;
  ElementType type;
  List<int64_t> dims;
  List<int64_t> strides;
  int semantics;
  Device* device;
  Memory* memory;
  const MemoryLayout* device_layout;
  Event* done_with_data;
  Buffer* buffer;
};

struct UninitializedArgs {
  Header header;
  Client* client;
  List<int64_t> dims;
  ElementType type;
  const MemoryLayout* layout;
  Device* device;
  Memory* memory;
  Buffer* buffer;
};

struct ViewArgs {
  Header header;
  Client* client;
  char* data;
  List<int64_t> dims;
  ElementType type;
  const MemoryLayout* layout;
  Device* device;
  void (*on_delete)(void* data, void* argument);
  void* on_delete_argument;
  intptr_t stream;
  Buffer* buffer;
  Memory* memory;
};

struct ToHostArgs {
  Header header;
  Buffer* self;
  const MemoryLayout* host_layout;
  void* destination;
  size_t size;
  Event* event;
};

template <typename Destination>
struct CopyArgs {
  Header header;
  Buffer* self;
  Destination* destination;
  Buffer* copy;
};

thread_local std::weak_ptr<runtime::Storage> exposed_storage;

Dims strides_of(Shape shape, const MemoryLayout* layout) {
  if (!layout) return runtime::byte_strides(shape);
  Dims numbers(layout->numbers.data, layout->numbers.data + layout->numbers.size);
  if (layout->type == MemoryLayout::Type::kStrides) return numbers;
  if (layout->tile_count > 0) unimplemented("jaxe does not support tiled layouts");
  const Dims all = iota_dims(shape.rank());
  if (!std::is_permutation(numbers.begin(), numbers.end(), all.begin(), all.end())) {
    invalid("{", join(numbers, ","), "} is not a layout of ", shape.to_string());
  }
  shape.minor_to_major = std::move(numbers);
  return runtime::byte_strides(shape);
}

Shape device_shape(ElementType type, List<int64_t> dims, const MemoryLayout* layout) {
  Shape shape = Shape::array(dtype_of(type), {dims.data, dims.data + dims.size});
  check_shape(shape);
  if (layout &&
      !runtime::TransposePlan(shape, strides_of(shape, layout), strides_of(shape, nullptr))
           .is_plain_copy()) {
    invalid("only a program can give ", shape.to_string(), " another layout than row-major");
  }
  return shape;
}

Memory& chosen_memory(Device* device, Memory* memory) {
  if (!device && !memory) invalid("a buffer needs a device or a memory");
  return memory ? *memory : device->default_memory();
}

void from_host(FromHostArgs& args) {
  Memory& memory = chosen_memory(args.device, args.memory);
  Shape shape = device_shape(args.type, args.dims, args.device_layout);
  const Dims dense = runtime::byte_strides(shape);
  runtime::StoragePtr storage = runtime::copy_from_host(
      *memory.space, shape, args.data, args.strides.size > 0 ? args.strides.view() : dense);
  args.buffer = new Buffer(std::move(shape), std::move(storage), *memory.device);
  args.done_with_data = new Event{runtime::Event::succeeded()};
}

void create_uninitialized(UninitializedArgs& args) {
  Memory& memory = chosen_memory(args.device, args.memory);
  Shape shape = device_shape(args.type, args.dims, args.layout);
  auto storage = std::make_shared<runtime::Storage>(*memory.space, stored_size(shape),
                                                    runtime::Event::succeeded());
  args.buffer = new Buffer(std::move(shape), std::move(storage), *memory.device);
}

// What cannot be viewed is an invalid argument, on which jaxlib falls back to a copy.
void create_view(ViewArgs& args) {
  Memory& memory = chosen_memory(args.device, args.memory);
  Shape shape = device_shape(args.type, args.dims, args.layout);
  const int64_t alignment =
      std::max<int64_t>(1, byte_width(component_type(stored_shape(shape).dtype)));
  if (reinterpret_cast<intptr_t>(args.data) % alignment != 0) {
    invalid("the data is not aligned to its elements' ", alignment, " bytes.");
  }
  runtime::Device& device = *memory.device->runtime;
  // Also for a second view of a borrowed allocation, which by then looks like the device's own.
  std::shared_ptr<void> loan = memory.space->host_can_access
                                   ? nullptr
                                   : device.driver().borrow(args.data, stored_size(shape));
  char* data = memory.space->host_can_access || loan ? args.data : device.own_address(args.data);
  if (!data && shape.byte_size() > 0)
    invalid("the data is not in the memory of ", memory.device->text);
  std::shared_ptr<void> owner(
      args.data,
      [notify = args.on_delete, argument = args.on_delete_argument, loan](void* viewed) mutable {
        loan.reset();
        if (notify) notify(viewed, argument);
      });
  auto storage =
      std::make_shared<runtime::Storage>(*memory.space, stored_size(shape), data, std::move(owner));
  args.buffer = new Buffer(std::move(shape), std::move(storage), *memory.device);
}

void to_host(ToHostArgs& args) {
  const Shape& shape = args.self->shape();
  const auto size = static_cast<size_t>(shape.byte_size());
  if (!args.destination) {
    args.size = size;
    args.event = new Event{runtime::Event::succeeded()};
    return;
  }
  if (args.size < size) invalid(shape.to_string(), " does not fit in ", args.size, " bytes");
  args.event = new Event{
      runtime::copy_to_host(*args.self, args.destination, strides_of(shape, args.host_layout))};
}

Buffer* copy_to(const Buffer& source, Memory& memory) {
  return new Buffer(source.shape(), runtime::copy_to_space(source, *memory.space), *memory.device);
}

runtime::EventPtr ready_event(const Buffer& buffer) {
  if (const runtime::StoragePtr storage = buffer.try_storage()) {
    if (storage->defined()->is_ready()) return storage->defined();
    const runtime::Outcome forked = runtime::outcome_of(driver::check_not_forked);
    return forked ? runtime::Event::failed(*forked) : storage->defined();
  }
  return runtime::Event::failed(Error(ErrorCode::kInvalidArgument,
                                      "BlockHostUntilReady() called on deleted or donated buffer"));
}

void define_property_entries(Api& api) {
  api.define("Buffer_ElementType", [](Query<Buffer, ElementType>& args) {
    args.answer = element_type_of(args.self->shape().dtype);
  });
  for (const char* name : {"Buffer_Dimensions", "Buffer_UnpaddedDimensions"}) {
    api.define(name,
               [](Query<Buffer, List<int64_t>>& args) { args.answer = args.self->shape().dims; });
  }
  api.define("Buffer_DynamicDimensionIndices",
             [](Query<Buffer, List<size_t>>& args) { args.answer = std::span<size_t>(); });
  api.define("Buffer_OnDeviceSizeInBytes",
             [](Query<Buffer, size_t>& args) { args.answer = stored_size(args.self->shape()); });
  api.define("Buffer_Device",
             [](Query<Buffer, Device*>& args) { args.answer = args.self->memory.device; });
  api.define("Buffer_Memory",
             [](Query<Buffer, Memory*>& args) { args.answer = &args.self->memory; });
  api.define("Buffer_IsOnCpu",
             [](Query<Buffer, bool>& args) { args.answer = args.self->space().host_can_access; });
  api.define("Buffer_IsDeleted",
             [](Query<Buffer, bool>& args) { args.answer = !args.self->try_storage(); });
  api.define("Buffer_ReadyEvent",
             [](Query<Buffer, Event*>& args) { args.answer = new Event{ready_event(*args.self)}; });
  for (const char* name : {"Buffer_UnsafePointer", "Buffer_OpaqueDeviceMemoryDataPointer"}) {
    api.define(name, [](Query<Buffer, void*>& args) {
      const runtime::StoragePtr storage = args.self->storage();
      exposed_storage = storage;
      args.answer = storage->data();
    });
  }
}

}  // namespace

runtime::StoragePtr last_exposed_storage() { return exposed_storage.lock(); }

ElementType element_type_of(DType dtype) {
  const auto* found = std::find(std::begin(kElementTypes), std::end(kElementTypes), dtype);
  return static_cast<ElementType>(found == std::end(kElementTypes) ? 0 : found - kElementTypes + 1);
}

DType dtype_of(ElementType type) {
  const auto number = static_cast<int>(type);
  if (number < 1 || number > std::ssize(kElementTypes)) {
    unimplemented("jaxe does not know the PJRT element type ", number);
  }
  return kElementTypes[number - 1];
}

void define_buffer_entries(Api& api) {
  api.define("Client_BufferFromHostBuffer", [](FromHostArgs& args) { from_host(args); });
  api.define("Client_CreateUninitializedBuffer",
             [](UninitializedArgs& args) { create_uninitialized(args); });
  api.define("Client_CreateViewOfDeviceBuffer", [](ViewArgs& args) { create_view(args); });
  api.define("Buffer_ToHostBuffer", [](ToHostArgs& args) { to_host(args); });
  api.define("Buffer_CopyToMemory",
             [](CopyArgs<Memory>& args) { args.copy = copy_to(*args.self, *args.destination); });
  api.define("Buffer_CopyToDevice", [](CopyArgs<Device>& args) {
    args.copy = copy_to(*args.self, chosen_memory(args.destination, nullptr));
  });
  api.define("Buffer_IncreaseExternalReferenceCount",
             [](Action<Buffer>& args) { args.self->add_view(); });
  api.define("Buffer_DecreaseExternalReferenceCount",
             [](Action<Buffer>& args) { args.self->remove_view(); });
  api.define("Buffer_Delete", [](Action<Buffer>& args) { args.self->erase(); });
  api.define_destructor<Buffer>("Buffer_Destroy");
  define_property_entries(api);
}

}  // namespace jaxe::pjrt
