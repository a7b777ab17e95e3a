// The stand-in's lists, queues and events.

#include <algorithm>
#include <list>

#include "stand_in.h"

using namespace stand_in;

namespace {

using Work = std::function<void(jaxe::driver::Queue&)>;

struct Command {
  Work work;  // empty for a barrier
  ze_event_handle_t signal = nullptr;
};

// Commands that have been submitted to an engine, and have not run.
struct Backlog {
  using Position = std::list<Command>::iterator;

  // Runs the command at `last`, and only what must come before it.
  void run_through(Position last);
  void run(Position command);

  ze_context_handle_t context = nullptr;
  std::list<Command> commands;
};

}  // namespace

struct _ze_event_pool_handle_t {
  uint32_t capacity = 0;
  std::set<uint32_t> taken;
};

struct _ze_event_handle_t {
  ze_event_pool_handle_t pool = nullptr;
  uint32_t index = 0;
  bool is_signalled = false;
  Backlog* awaits = nullptr;
};

struct _ze_command_list_handle_t : Backlog {
  uint32_t engine = 0;
  bool is_immediate = false;
  bool is_in_order = false;
  bool is_closed = false;
  bool is_running = false;
};

struct _ze_command_queue_handle_t : Backlog {
  std::vector<ze_command_list_handle_t> running;
};

namespace {

void Backlog::run_through(Position last) {
  for (auto next = commands.begin(); next != last;) {
    const Position command = next++;
    if (!command->work) run(command);
  }
  run(last);
}

// A barrier first runs all that is before it, backwards.
void Backlog::run(Position command) {
  while (!command->work && command != commands.begin()) run(std::prev(command));
  if (command->work) {
    const auto queue = context->cpu->create_queue();
    command->work(*queue);
    queue->finish();
  }
  if (ze_event_handle_t event = command->signal) {
    event->is_signalled = true;
    event->awaits = nullptr;
  }
  commands.erase(command);
}

ze_result_t append(ze_command_list_handle_t list, Work work, ze_event_handle_t signal,
                   uint32_t wait_count) {
  require(!list->is_closed, "a closed list takes no commands");
  require(wait_count == 0 && (!signal || list->is_immediate), "the stand-in has no such events");
  if (signal) {
    require(!signal->is_signalled && !signal->awaits, "an event must be reset before its next use");
    signal->awaits = list;
  }
  if (list->is_in_order) list->commands.emplace_back();
  list->commands.push_back({std::move(work), signal});
  return ZE_RESULT_SUCCESS;
}

// A check, for when the command runs, that the allocation is still the one that it named.
auto watch(ze_context_handle_t context, const void* pointer, int64_t size) {
  return [=, serial = context->serial_of(pointer, size)] {
    require(context->serial_of(pointer, size) == serial, "a command's memory must not be freed");
  };
}

ze_command_list_handle_t new_list(ze_context_handle_t context, ze_device_handle_t device,
                                  uint32_t engine) {
  const auto held = lock();
  context->use_with(device);
  return new _ze_command_list_handle_t{{context}, engine};
}

}  // namespace

ze_result_t zeCommandListCreateImmediate(ze_context_handle_t context, ze_device_handle_t device,
                                         const ze_command_queue_desc_t* description,
                                         ze_command_list_handle_t* list) {
  constexpr uint32_t kInOrder = 1 << 1;  // newer than the headers
  require_type(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  if (description->flags > (minor_version() >= 7 ? 3 : 1)) {
    return ZE_RESULT_ERROR_INVALID_ENUMERATION;
  }
  *list = new_list(context, device, description->ordinal);
  (*list)->is_immediate = true;
  (*list)->is_in_order = description->flags & kInOrder;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListCreate(ze_context_handle_t context, ze_device_handle_t device,
                                const ze_command_list_desc_t* description,
                                ze_command_list_handle_t* list) {
  require_type(description, ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC);
  *list = new_list(context, device, description->commandQueueGroupOrdinal);
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListClose(ze_command_list_handle_t list) {
  const auto held = lock();
  ++state().counts["recordings"];
  list->is_closed = true;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListDestroy(ze_command_list_handle_t list) {
  const auto held = lock();
  require(is_lost() || (list->is_immediate ? list->commands.empty() : !list->is_running),
          "a list must have finished before it is destroyed");
  delete list;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListAppendBarrier(ze_command_list_handle_t list, ze_event_handle_t signal,
                                       uint32_t wait_count, ze_event_handle_t*) {
  const auto held = lock();
  return append(list, {}, signal, wait_count);
}

ze_result_t zeCommandListAppendMemoryCopyFromContext(ze_command_list_handle_t list,
                                                     void* destination,
                                                     ze_context_handle_t source_context,
                                                     const void* source, size_t size,
                                                     ze_event_handle_t signal, uint32_t wait_count,
                                                     ze_event_handle_t*) {
  const auto held = lock();
  const auto check_destination = watch(list->context, destination, size);
  const auto check_source = watch(source_context, source, size);
  ze_device_handle_t device = list->context->device;
  ze_device_handle_t home = home_of(source_context, source);
  const bool is_from_peer = home && (home->card != device->card || home->tile != device->tile);
  require(!is_from_peer || can_reach(device, home), "a copy's memory must be within reach");
  const bool is_on_engine = list->engine == kCopyEngine;
  state().counts["engine copies"] += is_on_engine;
  state().counts["peer copies"] += is_from_peer;
  state().counts["peer copies on the engine"] += is_from_peer && is_on_engine;
  state().counts["copies to the host"] += home && !home_of(list->context, destination);
  const bool loses_a_byte = is_from_peer && variable("STAND_IN_PEERS") == "faulty";
  const auto copy = [=](jaxe::driver::Queue& queue) {
    check_destination();
    check_source();
    queue.copy(destination, source, size - loses_a_byte);
  };
  return append(list, copy, signal, wait_count);
}

ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t list, void* destination,
                                          const void* source, size_t size, ze_event_handle_t signal,
                                          uint32_t wait_count, ze_event_handle_t* waits) {
  return zeCommandListAppendMemoryCopyFromContext(list, destination, list->context, source, size,
                                                  signal, wait_count, waits);
}

ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t list,
                                            ze_kernel_handle_t kernel,
                                            const ze_group_count_t* groups,
                                            ze_event_handle_t signal, uint32_t wait_count,
                                            ze_event_handle_t*) {
  const auto held = lock();
  if (!can_back_memory()) return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
  ++state().counts["launches"];
  require(list->engine != kCopyEngine, "the copy engine runs no kernels");
  std::vector<std::function<void()>> checks;
  for (void* argument : kernel->arguments) {
    checks.emplace_back(watch(list->context, argument, 0));
    require(kernel->module->is_wide || list->context->cpu->find_allocation(argument)->size <=
                                           jaxe::driver::kLargestSmallAllocation,
            "a kernel must be built for allocations above 4 GiB to be given one");
  }
  const auto launch = [checks, code = std::weak_ptr(kernel->kernel), arguments = kernel->arguments,
                       count = groups->groupCountX,
                       size = kernel->group_size](jaxe::driver::Queue& queue) {
    for (const auto& check : checks) check();
    require(!code.expired(), "a kernel must live until its launches have run");
    queue.launch(*code.lock(), arguments, count, size);
  };
  return append(list, launch, signal, wait_count);
}

ze_result_t zeCommandQueueCreate(ze_context_handle_t context, ze_device_handle_t,
                                 const ze_command_queue_desc_t* description,
                                 ze_command_queue_handle_t* queue) {
  require_type(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
  require(description->ordinal != kCopyEngine, "the copy engine runs no kernels");
  *queue = new _ze_command_queue_handle_t{{context}};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandQueueExecuteCommandLists(ze_command_queue_handle_t queue, uint32_t count,
                                              ze_command_list_handle_t* lists, ze_fence_handle_t) {
  const auto held = lock();
  for (ze_command_list_handle_t list : std::span(lists, count)) {
    require(list->is_closed && !list->is_running, "a list must be closed and idle to be executed");
    ++state().counts["replays"];
    list->is_running = true;
    queue->running.push_back(list);
    queue->commands.insert(queue->commands.end(), list->commands.begin(), list->commands.end());
  }
  return ZE_RESULT_SUCCESS;
}

// On a lost device the waits only ever time out.
ze_result_t zeCommandQueueSynchronize(ze_command_queue_handle_t queue, uint64_t) {
  const auto held = lock();
  if (is_lost()) return ZE_RESULT_NOT_READY;
  queue->run_through(queue->commands.emplace(queue->commands.end()));
  for (ze_command_list_handle_t list : queue->running) list->is_running = false;
  queue->running.clear();
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandQueueDestroy(ze_command_queue_handle_t queue) {
  delete queue;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventPoolCreate(ze_context_handle_t, const ze_event_pool_desc_t* description,
                              uint32_t, ze_device_handle_t*, ze_event_pool_handle_t* pool) {
  require_type(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
  require(description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE, "the host must see its events");
  *pool = new _ze_event_pool_handle_t{description->count};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventPoolDestroy(ze_event_pool_handle_t pool) {
  require(pool->taken.empty(), "events must be destroyed before their pool");
  delete pool;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventCreate(ze_event_pool_handle_t pool, const ze_event_desc_t* description,
                          ze_event_handle_t* event) {
  require_type(description, ZE_STRUCTURE_TYPE_EVENT_DESC);
  require(description->signal & ZE_EVENT_SCOPE_FLAG_HOST, "the host must see what was written");
  require(description->index < pool->capacity && pool->taken.insert(description->index).second,
          "an event needs a place of its own in its pool");
  const auto held = lock();
  ++state().counts["events"];
  *event = new _ze_event_handle_t{pool, description->index};
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventHostSynchronize(ze_event_handle_t event, uint64_t) {
  const auto held = lock();
  if (is_lost()) return ZE_RESULT_NOT_READY;
  if (Backlog* backlog = event->awaits) {
    backlog->run_through(std::find_if(backlog->commands.begin(), backlog->commands.end(),
                                      [&](const Command& each) { return each.signal == event; }));
  }
  require(event->is_signalled, "nothing will signal the event that the host waits for");
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventHostReset(ze_event_handle_t event) {
  event->is_signalled = false;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeEventDestroy(ze_event_handle_t event) {
  event->pool->taken.erase(event->index);
  delete event;
  return ZE_RESULT_SUCCESS;
}
