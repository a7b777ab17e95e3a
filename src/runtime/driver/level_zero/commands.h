// Command lists that run their commands in order, and the events that say how far they are.
#pragma once

#include <vector>

#include "runtime/driver/level_zero/builder.h"

namespace jaxe::driver::level_zero {

// Is signalled by one command at a time, and waited for by the host.
class Event {
 public:
  Event(Context& context, Handle pool, uint32_t index);

  // Has `append` add a command that signals the handle which it is given.
  template <typename Append>
  void signal_by(Append append) {
    wait();
    append(handle_.get());
    is_awaited_ = true;
  }

  // Returns at once if no command is due to signal it.
  void wait();

 private:
  Context& context_;
  Owned handle_;
  bool is_awaited_ = false;
};

class EventPool {
 public:
  EventPool(Context& context, uint32_t count);

  Event& operator[](size_t index) { return events_[index]; }

 private:
  Owned handle_;
  std::vector<Event> events_;
};

class CommandList {
 public:
  // Starts each command as it is appended.
  static CommandList immediate(Context& context, uint32_t engine);
  // Keeps its commands for a queue of the compute engine.
  static CommandList recording(Context& context);

  void launch(const ZeKernel& kernel, std::span<void* const> arguments, int64_t group_count,
              int64_t group_size);
  void copy(void* destination, const void* source, int64_t size, Handle signal = nullptr);
  void copy_from(Handle source_context, void* destination, const void* source, int64_t size);
  void barrier(Handle signal = nullptr);
  // For one more command, which will start after the others have ended.
  Handle next();
  Handle handle() const { return handle_.get(); }

 private:
  CommandList(const Api& api, Owned handle, bool is_in_order)
      : api_(api), handle_(std::move(handle)), is_in_order_(is_in_order) {}

  const Api& api_;
  Owned handle_;
  bool is_in_order_;
  bool needs_barrier_ = false;
};

}  // namespace jaxe::driver::level_zero
