#include "queues.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <stdexcept>
#include <sycl/ext/oneapi/backend/level_zero.hpp>

namespace jaxe_sycl {
namespace {

using jaxe::sycl_package::Handles;
using sycl::ext::oneapi::level_zero::ownership;

constexpr sycl::backend kOpenCl = sycl::backend::opencl;
constexpr sycl::backend kLevelZero = sycl::backend::ext_oneapi_level_zero;

struct Wrappers {
  std::mutex mutex;
  std::map<void*, sycl::context> contexts;
  std::map<std::pair<void*, void*>, sycl::queue> queues;  // by context and queue
};

// No static destructor may call SYCL.
Wrappers& wrappers() {
  static auto* const state = new Wrappers;
  return *state;
}

// SYCL calls it on the thread that waits.
void raise_first(const sycl::exception_list& errors) {
  if (errors.size() > 0) std::rethrow_exception(*errors.begin());
}

// With an older loader, SYCL crashes as it lists the GPUs.
void check_level_zero_loader() {
  void* loader = dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (!loader || dlsym(loader, "zeInitDrivers")) return;
  throw std::runtime_error(
      "the Level Zero loader is too old for SYCL, which needs one with zeInitDrivers: "
      "install a newer libze1");
}

sycl::context wrap_context(const Handles& handles) {
  if (handles.queue.api == jaxe::NativeQueue::Api::kOpenCl) {
    return sycl::make_context<kOpenCl>(static_cast<cl_context>(handles.context), raise_first);
  }
  check_level_zero_loader();
  const auto device =
      sycl::make_device<kLevelZero>(static_cast<ze_device_handle_t>(handles.device));
  return sycl::make_context<kLevelZero>(
      {static_cast<ze_context_handle_t>(handles.context), {device}, ownership::keep}, raise_first);
}

sycl::queue wrap_queue(const jaxe::NativeQueue& queue, const sycl::context& context) {
  const sycl::device device = context.get_devices().front();
  const sycl::property_list in_order{sycl::property::queue::in_order()};
  if (queue.api == jaxe::NativeQueue::Api::kOpenCl) {
    // The public function takes no properties, and its queue lets host tasks overtake kernels.
    return sycl::detail::make_queue(reinterpret_cast<ur_native_handle_t>(queue.handle), 0, context,
                                    &device, true, in_order, raise_first, kOpenCl);
  }
  return sycl::make_queue<kLevelZero>(
      {static_cast<ze_command_list_handle_t>(queue.handle), device, ownership::keep, in_order},
      context, raise_first);
}

}  // namespace

sycl::queue& wrap(const Handles& handles) {
  auto& [mutex, contexts, queues] = wrappers();
  const std::lock_guard lock(mutex);
  const std::pair key(handles.context, handles.queue.handle);
  if (const auto found = queues.find(key); found != queues.end()) return found->second;
  if (!contexts.contains(handles.context)) contexts.emplace(handles.context, wrap_context(handles));
  return queues.emplace(key, wrap_queue(handles.queue, contexts.at(handles.context))).first->second;
}

void unwrap(const sycl::queue& queue) {
  const std::lock_guard lock(wrappers().mutex);
  std::erase_if(wrappers().queues, [&](const auto& entry) { return &entry.second == &queue; });
}

void unwrap_all() {
  const std::lock_guard lock(wrappers().mutex);
  wrappers().queues.clear();
  wrappers().contexts.clear();
}

void finish(sycl::queue& queue) { queue.wait_and_throw(); }

}  // namespace jaxe_sycl
