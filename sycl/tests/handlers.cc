// FFI handlers as users of SYCL write them.

#include <chrono>
#include <stdexcept>
#include <sycl/sycl.hpp>
#include <thread>

#include "jaxe/native_queue.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Floats = ffi::Buffer<ffi::F32>;
using Stream = ffi::PlatformStream<sycl::queue*>;

// Waits for nothing, and relies on the queue's order. The slow host task holds back the last copy.
ffi::Error add_one(sycl::queue* queue, Floats x, ffi::Result<Floats> y) {
  if (!queue->is_in_order()) return ffi::Error::Internal("the queue is not in order");
  const size_t count = x.element_count();
  float* staged = sycl::malloc_host<float>(count, *queue);
  queue->memcpy(staged, x.typed_data(), x.size_bytes());
  queue->submit([&](sycl::handler& handler) {
    handler.host_task([=] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      for (size_t i = 0; i < count; ++i) staged[i] += 1;
    });
  });
  queue->memcpy(y->typed_data(), staged, x.size_bytes());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(add_one_handler, add_one,
                              ffi::Ffi::Bind().Ctx<Stream>().Arg<Floats>().Ret<Floats>());

ffi::Error fail_later(sycl::queue* queue, Floats /*x*/, ffi::Result<Floats> /*y*/) {
  queue->submit([](sycl::handler& handler) {
    handler.host_task([] { throw std::runtime_error("the task's own words"); });
  });
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(fail_later_handler, fail_later,
                              ffi::Ffi::Bind().Ctx<Stream>().Arg<Floats>().Ret<Floats>());

// Fails unless the queue wraps the native one and, on a GPU, knows the operand's memory.
ffi::Error inspect(sycl::queue* queue, jaxe::NativeQueue* native, Floats x, ffi::Result<Floats> y) {
  void* handle = nullptr;
  if (native->api == jaxe::NativeQueue::Api::kOpenCl) {
    handle = sycl::get_native<sycl::backend::opencl>(*queue);
  } else {
    handle = std::get<ze_command_list_handle_t>(
        sycl::get_native<sycl::backend::ext_oneapi_level_zero>(*queue));
  }
  if (handle != native->handle) return ffi::Error::Internal("it is another queue");
  if (queue->get_device().is_gpu() &&
      sycl::get_pointer_type(x.typed_data(), queue->get_context()) != sycl::usm::alloc::device) {
    return ffi::Error::Internal("it is another context");
  }
  queue->memcpy(y->typed_data(), x.typed_data(), x.size_bytes());
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(inspect_handler, inspect,
                              ffi::Ffi::Bind()
                                  .Ctx<Stream>()
                                  .Ctx<ffi::UserData<jaxe::NativeQueue>>()
                                  .Arg<Floats>()
                                  .Ret<Floats>());
