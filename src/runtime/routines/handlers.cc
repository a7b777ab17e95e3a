#include "runtime/routines/handlers.h"

#include "program/routines.h"
#include "runtime/ffi/builtin_handlers.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"
#include "runtime/routines/fft.h"

namespace jaxe::runtime::routines {
namespace {

using program::CustomCallThunk;

// What a call site keeps between its executions.
using Plan = std::function<void(const ffi::CallFrame&, Host&)>;

class DeviceHost final : public Host {
 public:
  explicit DeviceHost(const ffi::Invocation& invocation) : invocation_(invocation) {}

  std::shared_ptr<void> allocate(int64_t bytes) override {
    Device& device = invocation_.site().device;
    const MemorySpace& space =
        device.default_memory().host_can_access ? device.default_memory() : device.pinned_memory();
    const auto block = std::make_shared<Block>(space.pool->allocate(bytes));
    return {block, block->data()};
  }

 private:
  void run_tasks(int64_t count, const std::function<void(int64_t)>& task) override {
    std::mutex mutex;
    Outcome failure;
    invocation_.queue().run_on_host(count, [&](int64_t number) {
      if (Outcome outcome = outcome_of([&] { task(number); })) {
        const std::lock_guard lock(mutex);
        failure = std::move(outcome);
      }
    });
    if (failure) throw Error(*failure);
  }

  const ffi::Invocation& invocation_;
};

template <typename T>
T* data_of(const ffi::BufferList& list, int64_t number) {
  return number < list.size ? static_cast<T*>(list.buffers[number]->data) : nullptr;
}

// Anyone can write such a call, so nothing about it is taken on trust.
void require(bool is_right, const CustomCallThunk& call) {
  if (!is_right) invalid("these arrays and attributes do not fit ", call.target);
}

bool only_flag(const CustomCallThunk& call, std::string_view name) {
  const std::vector<program::Attribute>& entries = call.attributes.entries;
  require(entries.size() == 1 && entries[0].name == name && entries[0].bytes.size() == 1, call);
  return entries[0].bytes[0] != 0;
}

const Shape& only_operand(const CustomCallThunk& call) {
  require(call.operands.size() == 1 && !call.results.empty(), call);
  const Shape& shape = call.operands[0].shape;
  const DType real = component_type(shape.dtype);
  require(shape.rank() == 3 && shape.element_count() > 0 &&
              (real == DType::kF32 || real == DType::kF64),
          call);
  return shape;
}

struct FftRoutine {
  template <typename T>
  static Plan plan(const CustomCallThunk& call) {
    using enum FftType;
    const Shape& input = call.operands[0].shape;
    const Shape& output = call.results[0].shape;
    require(call.results.size() == 1 && output.rank() == 3 && output.element_count() > 0 &&
                component_type(output.dtype) == component_type(input.dtype),
            call);
    const bool inverts = only_flag(call, "inverse");
    const Shape& signal = inverts ? output : input;
    const bool is_real = !is_complex(signal.dtype);
    const FftProblem problem = {
        inverts ? (is_real ? kRealInverse : kInverse) : (is_real ? kRealForward : kForward),
        signal.dims[0], signal.dims[1], is_real ? 1 : signal.dims[2]};
    const auto [type, outer, length, inner] = problem;
    require(is_complex((inverts ? input : output).dtype) &&
                input.dims == Dims{outer, input_count(type, length), inner} &&
                output.dims == Dims{outer, output_count(type, length), inner},
            call);
    return [fft = plan_fft<T>(problem)](const ffi::CallFrame& frame, Host& host) {
      fft(data_of<T>(frame.operands, 0), data_of<T>(frame.results, 0), host);
    };
  }
};

struct EighRoutine {
  template <typename T>
  static Plan plan(const CustomCallThunk& call) {
    const Shape& matrices = call.operands[0].shape;
    const int64_t count = matrices.dims[0];
    const int64_t side = matrices.dims[1];
    require(
        side == matrices.dims[2] && side <= program::kLargestEighSide &&
            call.results[0].shape == Shape::array(component_type(matrices.dtype), {count, side}) &&
            (call.results.size() == 1 || call.results[1].shape == matrices),
        call);
    const Eigenproblems<T> kind = {side, is_complex(matrices.dtype), only_flag(call, "lower")};
    return [=, kernels = kernels_for<T>(best_instruction_set())](const ffi::CallFrame& frame,
                                                                 Host& host) {
      Eigenproblems<T> problems = kind;
      problems.matrices = data_of<T>(frame.operands, 0);
      problems.values = data_of<T>(frame.results, 0);
      problems.vectors = data_of<T>(frame.results, 1);
      host.share(count, kernels.lanes, 16 * side * side, [&](int64_t first, int64_t end) {
        kernels.eigh(problems, first, end, scratch_for(problems.scratch_vectors()));
      });
    };
  }
};

int64_t plan_type() {
  static const int64_t id =
      ffi::register_type("jaxe::Plan", 0, [](void* plan) { delete static_cast<Plan*>(plan); });
  return id;
}

template <typename Routine>
void make_plan(ffi::CallFrame& frame) {
  const CustomCallThunk& call = frame.invocation->site().thunk;
  auto plan = Routine::template plan<float>;
  if (component_type(only_operand(call).dtype) == DType::kF64)
    plan = Routine::template plan<double>;
  frame.invocation->set_state(frame.stage, plan_type(), new Plan(plan(call)));
}

void run_plan(ffi::CallFrame& frame) {
  DeviceHost host(*frame.invocation);
  (*static_cast<Plan*>(frame.invocation->state(ffi::Stage::kInstantiate, plan_type())))(frame,
                                                                                        host);
}

template <typename Routine>
ffi::Bundle handlers_of() {
  return {.instantiate = ffi::handler<make_plan<Routine>>,
          .execute = ffi::handler<run_plan, ffi::kNeedsHostMemory | ffi::kIsLikeAKernel>};
}

}  // namespace

ffi::Bundle fft_handlers() { return handlers_of<FftRoutine>(); }
ffi::Bundle eigh_handlers() { return handlers_of<EighRoutine>(); }

}  // namespace jaxe::runtime::routines
