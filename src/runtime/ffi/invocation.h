// A call site during one execution: the call frame, and all that a handler can ask for through it.
//
// A handler works on the program's own memory, unless it needs host memory where there is none, or
// elements narrower than a byte, which XLA packs and we do not. Then it gets copies.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "jaxe/execution_context.h"
#include "jaxe/native_queue.h"
#include "runtime/ffi/call_site.h"

namespace jaxe::runtime::ffi {

struct Future {
  const EventPtr event = std::make_shared<Event>();
};

// A device's place among those of its program.
struct LogicalDevice {
  int32_t replica = 0;
  int32_t partition = 0;
  int32_t replicas = 1;
  int32_t partitions = 1;
};

// What the invocations of one execution share.
struct Run {
  int64_t id = 0;
  driver::Queue* queue = nullptr;
  ExecutionContext* context = nullptr;
  LogicalDevice device;
};

struct Address {
  char* data = nullptr;
  bool host_can_access = false;
};

class Invocation {
 public:
  // `addresses` has the operands' and then the results'. To instantiate it takes no more than
  // `site`.
  explicit Invocation(const CallSite& site, Run run = {}, std::span<const Address> addresses = {});
  Invocation(const Invocation&) = delete;

  State instantiate();
  // The prepare or the initialize stage.
  void begin(Stage stage) { call(stage); }
  void execute();

  // For handlers.
  const CallSite& site() const { return site_; }
  int64_t run_id() const { return run_.id; }
  driver::Queue& queue() const;
  const LogicalDevice& logical_device() const;
  // A sycl::queue*, whose work is awaited when the handler has returned.
  void* platform_stream();
  void* user_data(int64_t type_id);
  void set_state(Stage stage, int64_t type_id, void* object);
  void* state(Stage stage, int64_t type_id) const;
  void* allocate_scratch(int64_t size, int64_t alignment);
  void free_scratch(void* data);

 private:
  struct Copy {
    size_t index;
    char* original;
    bool is_packed;
    Block block;
  };

  const program::Buffer& buffer(size_t index) const;
  bool is_result(size_t index) const { return index >= site_.thunk.operands.size(); }
  void call(Stage stage);
  void finish_platform_stream();
  void copy_in();
  void copy_out();

  const CallSite& site_;
  const Run run_;
  std::vector<BufferView> views_;
  std::vector<BufferView*> view_pointers_;
  std::vector<int> view_types_;
  std::vector<Copy> copies_;
  CallFrame frame_;
  NativeQueue native_queue_{};
  std::shared_ptr<void> sycl_queue_;
  std::array<State, 3> states_;  // by stage
  std::mutex scratch_mutex_;
  std::map<void*, Block> scratch_;
};

}  // namespace jaxe::runtime::ffi
