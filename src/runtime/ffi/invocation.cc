#include "runtime/ffi/invocation.h"

#include <algorithm>
#include <bit>

#include "base/packing.h"
#include "runtime/ffi/registry.h"
#include "runtime/sycl/package.h"

namespace jaxe::runtime::ffi {
namespace {

constexpr int kBufferType = 1;

std::string describe_type(int64_t type_id) {
  return concat(type_name(type_id), " (type id ", type_id, ")");
}

}  // namespace

Invocation::Invocation(const CallSite& site, Run run, std::span<const Address> addresses)
    : site_(site), run_(run), views_(site.thunk.operands.size() + site.thunk.results.size()) {
  const uint32_t traits = site.metadata.traits;
  for (size_t index = 0; index < views_.size(); ++index) {
    const Shape& shape = buffer(index).shape;
    BufferView& view = views_[index];
    view = {
        .dtype = static_cast<int>(shape.dtype), .rank = shape.rank(), .dims = shape.dims.data()};
    view_pointers_.push_back(&view);
    view_types_.push_back(kBufferType);
    if (addresses.empty()) continue;
    const Address& address = addresses[index];
    const bool is_packed = jaxe::is_packed(shape.dtype) && !(traits & kTakesUnpackedElements);
    if (is_packed || ((traits & kNeedsHostMemory) && !address.host_can_access)) {
      copies_.push_back({index, address.data, is_packed});
    } else {
      view.data = site.device.driver().native_address(address.data);
    }
  }
  const int64_t operands = std::ssize(site.thunk.operands);
  frame_ = {
      .api = api_table(),
      .invocation = this,
      .operands = {.size = operands, .types = view_types_.data(), .buffers = view_pointers_.data()},
      .results = {.size = std::ssize(views_) - operands,
                  .types = view_types_.data(),
                  .buffers = view_pointers_.data() + operands},
      .attributes = site.attributes.list()};
}

const program::Buffer& Invocation::buffer(size_t index) const {
  const program::CustomCallThunk& thunk = site_.thunk;
  return is_result(index) ? thunk.results[index - thunk.operands.size()] : thunk.operands[index];
}

State Invocation::instantiate() {
  call(Stage::kInstantiate);
  return std::move(states_[static_cast<int>(Stage::kInstantiate)]);
}

void Invocation::execute() {
  if (!copies_.empty()) copy_in();
  run_.queue->finish();
  call(Stage::kExecute);
  if (!copies_.empty()) copy_out();
}

void Invocation::call(Stage stage) {
  const Bundle& bundle = site_.bundle;
  const Handler handlers[] = {bundle.instantiate, bundle.prepare, bundle.initialize,
                              bundle.execute};
  const Handler handler = handlers[static_cast<int>(stage)];
  if (!handler) return;
  frame_.stage = stage;
  Outcome failure;
  if (const std::unique_ptr<Error> error{handler(&frame_)}) {
    failure = *error;
  } else if (const std::unique_ptr<Future> future{std::exchange(frame_.future, nullptr)}) {
    failure = future->event->wait();
  }
  const Outcome stream_failure = outcome_of([&] { finish_platform_stream(); });
  sycl_queue_ = nullptr;
  if (failure || stream_failure) throw Error(failure ? *failure : *stream_failure);
}

driver::Queue& Invocation::queue() const {
  if (!run_.queue) fail(ErrorCode::kFailedPrecondition, "the instantiate stage has no stream");
  return *run_.queue;
}

const LogicalDevice& Invocation::logical_device() const {
  if (!run_.queue)
    fail(ErrorCode::kFailedPrecondition, "the instantiate stage has no device assignment");
  return run_.device;
}

void* Invocation::platform_stream() {
  sycl_queue_ = sycl::wrap(site_.device, queue());
  return sycl_queue_.get();
}

void Invocation::finish_platform_stream() {
  if (sycl_queue_) sycl::wait(sycl_queue_.get());
}

void Invocation::copy_in() {
  MemoryPool& pool = *site_.device.pinned_memory().pool;
  for (Copy& copy : copies_) {
    const program::Slice& slice = buffer(copy.index).slice;
    // A result that aliases an operand does so in the copy too.
    const auto first = std::find_if(copies_.begin(), copies_.end(), [&](const Copy& other) {
      return buffer(other.index).slice == slice;
    });
    if (is_result(copy.index) && &*first != &copy) {
      views_[copy.index].data = views_[first->index].data;
      continue;
    }
    copy.block = pool.allocate(slice.size);
    views_[copy.index].data = copy.block.data();
    if (is_result(copy.index)) continue;
    run_.queue->copy(copy.block.data(), copy.original, slice.size);
    if (!copy.is_packed) continue;
    run_.queue->finish();
    pack_elements(buffer(copy.index).shape, copy.block.data(), copy.block.data());
  }
}

void Invocation::copy_out() {
  run_.queue->finish();
  for (const Copy& copy : copies_) {
    if (!is_result(copy.index)) continue;
    char* data = static_cast<char*>(views_[copy.index].data);
    if (copy.is_packed) unpack_elements(buffer(copy.index).shape, data, data);
    run_.queue->copy(copy.original, data, buffer(copy.index).slice.size);
  }
  run_.queue->finish();
  for (Copy& copy : copies_) copy.block = {};
}

void* Invocation::user_data(int64_t type_id) {
  if (!run_.context) {
    fail(ErrorCode::kFailedPrecondition, "there is no execution context at the instantiate stage");
  }
  if (type_id == kExecutionContextTypeId) return run_.context;
  if (type_id == kNativeQueueTypeId) {
    native_queue_ = site_.device.native_queue(*run_.queue);
    return &native_queue_;
  }
  if (const Found<void> found = run_.context->lookup(type_id); found.ok()) return found.value();
  fail(ErrorCode::kNotFound, run_.context->lookup(type_id, type_name(type_id).c_str()).message());
}

void Invocation::set_state(Stage stage, int64_t type_id, void* object) {
  const std::optional<Type> type = find_type(type_id);
  if (!type || !type->deleter) {
    fail(ErrorCode::kFailedPrecondition, "the state of ", site_.thunk.target, " has a type (id ",
         type_id, ") that is not registered with its type_info");
  }
  State state{type_id, {object, type->deleter}};
  if (stage != frame_.stage || stage == Stage::kExecute) {
    invalid("a handler can set only its own stage's state, and the execute stage has none");
  }
  State& kept = states_[static_cast<int>(stage)];
  if (kept.object) fail(ErrorCode::kAlreadyExists, "the state is already set");
  kept = std::move(state);
}

void* Invocation::state(Stage stage, int64_t type_id) const {
  const auto index = static_cast<size_t>(stage);
  if (index >= states_.size()) invalid("the execute stage has no state");
  const State& state = stage == Stage::kInstantiate ? site_.state : states_[index];
  if (!state.object) fail(ErrorCode::kNotFound, "no state ", describe_type(type_id), " was set");
  if (state.type_id != type_id) {
    invalid("the state is a ", describe_type(state.type_id), ", not a ", describe_type(type_id));
  }
  return state.object.get();
}

void* Invocation::allocate_scratch(int64_t size, int64_t alignment) {
  if (size < 0 || alignment < 0 ||
      !std::has_single_bit<uint64_t>(std::max<int64_t>(alignment, 1))) {
    invalid("cannot allocate ", size, " bytes of scratch memory aligned to ", alignment);
  }
  Device& device = site_.device;
  const bool on_host = site_.metadata.traits & kNeedsHostMemory;
  const MemorySpace& space = on_host ? device.pinned_memory() : device.default_memory();
  alignment = std::max(alignment, program::kAlignment);
  Block block =
      space.pool->allocate(std::min(size, INT64_MAX - alignment) + alignment - program::kAlignment);
  const auto start = reinterpret_cast<int64_t>(device.driver().native_address(block.data()));
  void* data = reinterpret_cast<void*>(round_up(start, alignment));
  const std::lock_guard lock(scratch_mutex_);
  scratch_.emplace(data, std::move(block));
  return data;
}

void Invocation::free_scratch(void* data) {
  const std::lock_guard lock(scratch_mutex_);
  // The handler's work may still be using it.
  finish_platform_stream();
  if (run_.queue) run_.queue->finish();
  // The handler may put more on the native queue, which is idle as far as its owner knows.
  if (native_queue_.handle) run_.queue->native_handle();
  if (scratch_.erase(data) == 0) invalid("the memory to free is not this call's scratch memory");
}

}  // namespace jaxe::runtime::ffi
