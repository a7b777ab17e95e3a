#include "runtime/sycl/routine.h"

#include <cstring>
#include <deque>

#include "runtime/ffi/builtin_handlers.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"
#include "runtime/sycl/package.h"

namespace jaxe::runtime::sycl {
namespace {

using program::Attribute;
using sycl_package::Entries;

const Attribute& entry_named(const Attribute& dictionary, std::string_view name) {
  for (const Attribute& entry : dictionary.entries) {
    if (entry.name == name) return entry;
  }
  invalid("a call of ", sycl_package::kTarget, " needs the attribute ", name);
}

// Those narrower than 64 bits are taken as unsigned.
Dims integers_in(const Attribute& attribute) {
  const size_t width = byte_width(attribute.dtype);
  if (width == 0 || width > sizeof(int64_t))
    invalid("the option ", attribute.name, " is no integer");
  Dims values(attribute.bytes.size() / width);
  for (size_t index = 0; index < values.size(); ++index) {
    std::memcpy(&values[index], &attribute.bytes[index * width], width);
  }
  return values;
}

int64_t routine_type() {
  static const int64_t id = ffi::register_type(
      "jaxe::Routine", 0, [](void* routine) { delete static_cast<Routine*>(routine); });
  return id;
}

void make_routine(ffi::CallFrame& frame) {
  const ffi::CallSite& site = frame.invocation->site();
  frame.invocation->set_state(frame.stage, routine_type(), new Routine(site.device, site.thunk));
}

void run_routine(ffi::CallFrame& frame) {
  std::vector<void*> arrays;
  for (const ffi::BufferList* list : {&frame.operands, &frame.results}) {
    for (const ffi::BufferView* view : std::span(list->buffers, list->size)) {
      arrays.push_back(view->data);
    }
  }
  const ffi::Invocation& invocation = *frame.invocation;
  const auto* routine =
      static_cast<Routine*>(invocation.state(ffi::Stage::kInstantiate, routine_type()));
  const Outcome failure = outcome_of([&] { routine->run(invocation.queue(), arrays.data()); });
  if (failure) fail(failure->code(), failure->what(), ", in ", invocation.site().thunk.origin);
}

}  // namespace

Routine::Routine(Device& device, const program::CustomCallThunk& call) : device_(device) {
  std::vector<sycl_package::Array> arrays;
  for (const auto* buffers : {&call.operands, &call.results}) {
    for (const program::Buffer& buffer : *buffers) {
      const Shape& shape = buffer.shape;
      arrays.push_back({static_cast<int32_t>(shape.dtype), shape.dims.size(), shape.dims.data()});
      array_bytes_.push_back(shape.byte_size());
    }
  }
  std::deque<Dims> values;
  std::vector<sycl_package::Option> options;
  for (const Attribute& option : entry_named(call.attributes, "options").entries) {
    const Dims& integers = values.emplace_back(integers_in(option));
    options.push_back({option.name.c_str(), integers.size(), integers.data()});
  }
  const sycl_package::Request request{entry_named(call.attributes, "routine").bytes.c_str(),
                                      arrays.size(), arrays.data(), options.size(), options.data()};
  device.run_and_wait([&](driver::Queue& queue) {
    const std::shared_ptr<void> wrapped = wrap(device, queue);
    call_package(
        [&](const Entries& entries) { return entries.plan(wrapped.get(), &request, &plan_); });
  });
}

// Once the package is closed, the plan is gone already.
Routine::~Routine() {
  outcome_of([&] {
    call_package([&](const Entries& entries) {
      entries.release(plan_.handle);
      return nullptr;
    });
  });
}

void Routine::run(driver::Queue& queue, void* const* arrays) const {
  Block workspace;
  if (plan_.workspace_bytes > 0)
    workspace = device_.default_memory().pool->allocate(plan_.workspace_bytes);
  const std::shared_ptr<void> wrapped = wrap(device_, queue);
  call_package([&](const Entries& entries) {
    return entries.run(plan_.handle, wrapped.get(), arrays,
                       device_.driver().native_address(workspace.data()));
  });
}

void Routine::trial_run() const {
  if (!plan_.can_rehearse) return;
  const Outcome failure = outcome_of([&] {
    std::vector<Block> blocks;
    std::vector<void*> arrays;
    for (const int64_t bytes : array_bytes_) {
      blocks.push_back(device_.default_memory().pool->allocate(bytes));
      arrays.push_back(device_.driver().native_address(blocks.back().data()));
    }
    device_.run_and_wait([&](driver::Queue& queue) { run(queue, arrays.data()); });
  });
  // A lack of our own memory says nothing about the library.
  if (failure && failure->code() != ErrorCode::kResourceExhausted) throw Error(*failure);
}

ffi::Bundle routine_handlers() {
  return {.instantiate = ffi::handler<make_routine>, .execute = ffi::handler<run_routine>};
}

}  // namespace jaxe::runtime::sycl
