#include "runtime/driver/level_zero/commands.h"

namespace jaxe::driver::level_zero {

Event::Event(Context& context, Handle pool, uint32_t index) : context_(context) {
  const Api& api = context.api;
  const EventDescription description{.index = index};
  handle_ = create("create an event", api.destroy_event, api.create_event, pool, &description);
}

void Event::wait() {
  if (!is_awaited_) return;
  context_.wait(context_.api.wait_for_event, handle_.get());
  is_awaited_ = false;
  check(context_.api.reset_event(handle_.get()), "reset an event");
}

EventPool::EventPool(Context& context, uint32_t count) {
  const Api& api = context.api;
  const EventPoolDescription description{.count = count};
  handle_ = create("create an event pool", api.destroy_event_pool, api.create_event_pool,
                   context.handle(), &description, 1, &context.device);
  for (uint32_t index = 0; index < count; ++index) {
    events_.emplace_back(context, handle_.get(), index);
  }
}

CommandList CommandList::immediate(Context& context, uint32_t engine) {
  const Api& api = context.api;
  // Older drivers overlap whatever no barrier separates.
  const bool in_order = context.version >= api_version(1, 9);
  const QueueDescription description{.engine = engine,
                                     .flags = in_order ? QueueDescription::kInOrder : 0};
  return {api,
          create("create a command list", api.destroy_list, api.create_immediate_list,
                 context.handle(), context.device, &description),
          in_order};
}

CommandList CommandList::recording(Context& context) {
  const Api& api = context.api;
  const ListDescription description{.engine = context.compute_engine};
  return {api,
          create("create a command list", api.destroy_list, api.create_list, context.handle(),
                 context.device, &description),
          false};
}

void CommandList::launch(const ZeKernel& kernel, std::span<void* const> arguments,
                         int64_t group_count, int64_t group_size) {
  Handle handle = kernel.handle.get();
  const GroupCount groups{static_cast<uint32_t>(group_count)};
  const std::lock_guard lock(kernel.mutex);
  check(api_.set_group_size(handle, group_size, 1, 1), "set a kernel's group size");
  for (size_t index = 0; index < arguments.size(); ++index) {
    check(api_.set_argument(handle, index, sizeof(void*), &arguments[index]),
          "set a kernel's argument");
  }
  submit("launch a kernel",
         [&] { return api_.append_launch(next(), handle, &groups, nullptr, 0, nullptr); });
}

void CommandList::copy(void* destination, const void* source, int64_t size, Handle signal) {
  submit("copy memory",
         [&] { return api_.append_copy(next(), destination, source, size, signal, 0, nullptr); });
}

void CommandList::copy_from(Handle source_context, void* destination, const void* source,
                            int64_t size) {
  submit("copy another GPU's memory", [&] {
    return api_.append_copy_from(next(), destination, source_context, source, size, nullptr, 0,
                                 nullptr);
  });
}

void CommandList::barrier(Handle signal) {
  check(api_.append_barrier(handle(), signal, 0, nullptr), "append a barrier");
  needs_barrier_ = false;
}

Handle CommandList::next() {
  if (needs_barrier_) barrier();
  needs_barrier_ = !is_in_order_;
  return handle();
}

}  // namespace jaxe::driver::level_zero
