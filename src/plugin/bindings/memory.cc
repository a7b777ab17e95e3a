// Device memory as other libraries see it: pointer queries, and DLPack tensors.

#include "plugin/bindings/export.h"
#include "plugin/pjrt/objects.h"
#include "runtime/ipc/service.h"

// From Python's stable ABI. Weak, so that the library also loads in a process without Python.
extern "C" __attribute__((weak, visibility("default"))) int PyCapsule_IsValid(void*, const char*);
extern "C" __attribute__((weak, visibility("default"))) void* PyCapsule_GetPointer(void*,
                                                                                   const char*);
extern "C" __attribute__((weak, visibility("default"))) void* PyCapsule_New(void*, const char*,
                                                                            void (*)(void*));

namespace jaxe::bindings {
namespace {

// DLTensor.
struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* dims;
  const int64_t* strides;
  uint64_t byte_offset;
};

// DLManagedTensor.
struct PlainExport {
  static constexpr const char* kName = "dltensor";

  Tensor tensor;
  void* owner;
  void (*release)(PlainExport*);
};

// DLManagedTensorVersioned.
struct VersionedExport {
  static constexpr const char* kName = "dltensor_versioned";

  uint32_t major = 1;
  uint32_t minor = 0;
  void* owner;
  void (*release)(VersionedExport*);
  uint64_t flags;
  Tensor tensor;
};

template <typename Export>
struct Owner {
  Export exported;
  std::shared_ptr<void> memory;
  Dims dims;
  Dims strides;
};

template <typename Export>
void* make_capsule(const Export& fields, const Tensor& tensor, std::shared_ptr<void> memory) {
  const Dims dims(tensor.dims, tensor.dims + tensor.rank);
  auto* owner =
      new Owner<Export>{fields, std::move(memory), dims,
                        tensor.strides ? Dims(tensor.strides, tensor.strides + tensor.rank)
                                       : row_major_strides(dims)};
  Export& exported = owner->exported;
  exported.tensor = tensor;
  exported.tensor.dims = owner->dims.data();
  exported.tensor.strides = owner->strides.data();
  exported.owner = owner;
  exported.release = [](Export* self) { delete static_cast<Owner<Export>*>(self->owner); };
  // A consumer renames the capsule, and from then on releasing is its job.
  return PyCapsule_New(&exported, Export::kName, [](void* capsule) {
    if (!PyCapsule_IsValid(capsule, Export::kName)) return;
    auto* unused = static_cast<Export*>(PyCapsule_GetPointer(capsule, Export::kName));
    unused->release(unused);
  });
}

}  // namespace

// Negative for memory that is no device's.
JAXE_BINDING int jaxe_private_device_holding(void* pointer) {
  return runtime::device_holding(pointer).value_or(-1);
}

// Whether the host can touch the array whose address this thread has just asked for.
JAXE_BINDING bool jaxe_private_exposed_is_on_host() {
  const runtime::StoragePtr storage = pjrt::last_exposed_storage();
  return storage && storage->space().host_can_access;
}

// Returns a capsule, and is called with Python's lock. With `is_exposed` the tensor is the array
// whose address this thread has just asked for, and keeps that memory from reuse and donation. A
// tensor in another process's memory keeps that mapped.
JAXE_BINDING void* jaxe_private_export(Tensor* tensor, bool is_exposed, bool versioned,
                                       uint64_t flags) {
  runtime::StoragePtr storage = is_exposed ? pjrt::last_exposed_storage() : nullptr;
  std::shared_ptr<void> held = storage;
  if (storage) {
    tensor->data = storage->space().device->driver().native_address(storage->data());
  } else {
    held = ipc::Service::get().imports().hold(tensor->data);
  }
  if (versioned) return make_capsule(VersionedExport{.flags = flags}, *tensor, std::move(held));
  return make_capsule(PlainExport{}, *tensor, std::move(held));
}

}  // namespace jaxe::bindings
