// The FFI handlers that run Python callbacks. Python's half is in _callbacks.py.

#include <map>

#include "plugin/bindings/export.h"
#include "plugin/bindings/python_gate.h"
#include "runtime/core/transpose_plan.h"
#include "runtime/ffi/builtin_handlers.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"

namespace jaxe::bindings {
namespace {

namespace ffi = runtime::ffi;

// xla::FfiLoadedHostCallbacks, which jaxlib puts in every execution's context. Its id is a hash of
// its name.
struct HostCallbacks {
  static constexpr int64_t kTypeId = 7357244197867843242;

  void* const* callables;
  uint32_t count;
};

// The plans that have brought a call site's results to row-major.
class TransposePlanCache {
 public:
  static inline int64_t type_id = 0;
  static const ffi::TypeInfo kInfo;

  std::shared_ptr<const runtime::TransposePlan> plan(int index, const Shape& shape,
                                                     std::span<const int64_t> strides) {
    Key key{index, {strides.begin(), strides.end()}};
    const std::lock_guard lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() >= kCapacity) plans_.clear();
    return plans_[std::move(key)] = std::make_shared<runtime::TransposePlan>(
               shape, runtime::byte_strides(shape), strides);
  }

 private:
  using Key = std::pair<int, Dims>;
  static constexpr size_t kCapacity = 256;

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const runtime::TransposePlan>> plans_;
};

const ffi::TypeInfo TransposePlanCache::kInfo{
    .deleter = [](void* cache) { delete static_cast<TransposePlanCache*>(cache); }};

// A call into Python in progress.
struct Call {
  ffi::CallFrame& frame;
  runtime::Outcome failure = Error(ErrorCode::kCancelled, "the callback was interrupted");
};

// `signature` lists the operands' shapes and then the results', as in "f32[2,3] token[] -> s32[]".
using Trampoline = void (*)(void* callable, const char* signature, void* const* addresses, Call*);
Trampoline with_arrays = nullptr;
Trampoline with_buffers = nullptr;

void* callable_of(ffi::Invocation& invocation) {
  const auto& callbacks =
      *static_cast<HostCallbacks*>(invocation.user_data(HostCallbacks::kTypeId));
  for (const program::Attribute& entry : invocation.site().thunk.attributes.entries) {
    uint64_t index = 0;
    if (entry.name != "index" || entry.bytes.size() != sizeof index) continue;
    entry.bytes.copy(reinterpret_cast<char*>(&index), sizeof index);
    if (index < callbacks.count) return callbacks.callables[index];
  }
  invalid("the executable does not hold the Python callback of ", invocation.site().thunk.origin);
}

void call(Trampoline trampoline, ffi::CallFrame& frame) {
  std::string signature;
  std::vector<void*> addresses;
  for (const ffi::BufferList* list : {&frame.operands, &frame.results}) {
    if (list == &frame.results) signature += "-> ";
    for (const ffi::BufferView* view : std::span(list->buffers, list->size)) {
      signature += concat(name_of(static_cast<DType>(view->dtype)), "[",
                          join(std::span(view->dims, view->rank), ","), "] ");
      addresses.push_back(view->data);
    }
  }
  void* callable = callable_of(*frame.invocation);
  Call in_progress{frame};
  const runtime::Stream::HostCall outside;
  call_python([&] { trampoline(callable, signature.c_str(), addresses.data(), &in_progress); });
  if (in_progress.failure) throw Error(*in_progress.failure);
}

void make_plan_cache(ffi::CallFrame& frame) {
  frame.invocation->set_state(frame.stage, TransposePlanCache::type_id, new TransposePlanCache);
}

void call_with_arrays(ffi::CallFrame& frame) { call(with_arrays, frame); }
void call_with_buffers(ffi::CallFrame& frame) { call(with_buffers, frame); }

}  // namespace

// Under the names that JAX's lowering rules use on a GPU.
JAXE_BINDING const char* jaxe_private_register_callbacks(Trampoline arrays, Trampoline buffers) {
  with_arrays = arrays;
  with_buffers = buffers;
  return message_of([] {
    TransposePlanCache::type_id =
        ffi::register_type("GpuTransposePlanCache", 0, TransposePlanCache::kInfo.deleter);
    constexpr uint32_t kUnpacked = ffi::kTakesUnpackedElements;
    for (const char* name :
         {"xla_ffi_python_gpu_callback", "xla_ffi_partitioned_python_gpu_callback"}) {
      ffi::register_target(
          name, "oneapi",
          {.instantiate = ffi::handler<make_plan_cache>,
           .execute = ffi::handler<call_with_arrays, kUnpacked | ffi::kNeedsHostMemory>});
    }
    for (const char* name :
         {"xla_buffer_python_gpu_callback", "xla_buffer_python_gpu_callback_cmd_buffer"}) {
      ffi::register_target(name, "oneapi", {.execute = ffi::handler<call_with_buffers, kUnpacked>});
    }
  });
}

JAXE_BINDING const void* jaxe_private_plan_cache_type(bool info) {
  if (info) return &TransposePlanCache::kInfo;
  return &TransposePlanCache::type_id;
}

JAXE_BINDING const char* jaxe_private_store_result(Call* call, int index, const void* data,
                                                   const int64_t* strides) {
  return message_of([&] {
    const ffi::Invocation& invocation = *call->frame.invocation;
    const Shape& shape = invocation.site().thunk.results.at(index).shape;
    auto* cache = static_cast<TransposePlanCache*>(
        invocation.state(ffi::Stage::kInstantiate, TransposePlanCache::type_id));
    cache->plan(index, shape, {strides, shape.dims.size()})
        ->run(call->frame.results.buffers[index]->data, data);
  });
}

// `message` is null for success.
JAXE_BINDING void jaxe_private_finish_call(Call* call, const char* message) {
  call->failure.reset();
  if (message) call->failure.emplace(ErrorCode::kInternal, message);
}

// The device's id, and its native queue unless the host can touch its memory.
JAXE_BINDING const char* jaxe_private_describe_call(Call* call, int* device_id, void** queue) {
  return message_of([&] {
    ffi::Invocation& invocation = *call->frame.invocation;
    const runtime::Device& device = invocation.site().device;
    *device_id = device.id();
    *queue = device.default_memory().host_can_access
                 ? nullptr
                 : static_cast<NativeQueue*>(invocation.user_data(kNativeQueueTypeId))->handle;
  });
}

}  // namespace jaxe::bindings
