#include "runtime/driver/opencl/cpu_queue.h"

#include <xmmintrin.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "runtime/driver/limits.h"

namespace jaxe::driver::opencl {
namespace {

constexpr size_t kMaxArguments = 512;
// For spills and the math library, beside a kernel's private arrays.
constexpr int64_t kStackMargin = int64_t{512} << 10;
constexpr int64_t kCopyChunkBytes = int64_t{128} << 10;
// Round to nearest, no traps, denormal inputs and results are zero: what the runtime's own threads
// use under -cl-denorms-are-zero.
constexpr unsigned kKernelFloatMode = 0x9fc0;
constexpr unsigned kFloatStatusFlags = 0x3f;

template <typename Body>
void in_kernel_float_mode(const Body& body) {
  const unsigned mode = _mm_getcsr();
  // Changing the status flags too would stall the processor.
  _mm_setcsr(kKernelFloatMode | (mode & kFloatStatusFlags));
  body();
  _mm_setcsr((mode & ~kFloatStatusFlags) | (_mm_getcsr() & kFloatStatusFlags));
}

void call_group(const ClKernel& kernel, std::span<void* const> arguments, int64_t group,
                int64_t group_count) {
  // Some versions of the runtime look here for memory to use in place of the stack.
  static constexpr uintptr_t kNoGroupState[8] = {};
  alignas(64) uintptr_t block[ClKernel::kLeadingArguments + kMaxArguments];
  block[0] = group;
  block[1] = group_count;
  std::memcpy(block + ClKernel::kLeadingArguments, arguments.data(), arguments.size_bytes());
  in_kernel_float_mode([&] { kernel.function(block, kNoGroupState, nullptr); });
}

class CpuQueue final : public Queue {
 public:
  CpuQueue(const Context& context, WorkerPool& workers) : context_(context), workers_(workers) {}

  void launch(const Kernel& any_kernel, std::span<void* const> arguments, int64_t group_count,
              int64_t group_size) override {
    const auto& kernel = static_cast<const ClKernel&>(any_kernel);
    check_arguments(kernel, arguments.size());
    if (group_count <= 0) return;
    if (!kernel.function)
      return kernel.enqueue(native_handle(), arguments, group_count, group_size);
    if (group_size != 1) invalid("the kernel ", kernel.name, " cannot run as a plain function");
    if (arguments.size() > kMaxArguments) {
      invalid("the kernel ", kernel.name, " needs ", arguments.size(),
              " arguments, and the CPU device allows ", kMaxArguments);
    }
    finish();
    call(kernel, arguments, group_count);
  }

  void copy(void* destination, const void* source, int64_t size) override {
    finish();
    workers_.run(ceil_div(size, kCopyChunkBytes), [=](int64_t chunk) {
      const int64_t start = chunk * kCopyChunkBytes;
      std::memcpy(static_cast<char*>(destination) + start, static_cast<const char*>(source) + start,
                  std::min(kCopyChunkBytes, size - start));
    });
  }

  void finish() override {
    if (!in_flight_) return;
    in_flight_ = false;
    check(context_.api.finish(queue_.get()), "finish a queue's work");
  }

  void run_on_host(int64_t count, const std::function<void(int64_t)>& task) override {
    workers_.run(count, [&](int64_t number) { in_kernel_float_mode([&] { task(number); }); });
  }

  void* native_handle() override {
    if (!queue_) queue_ = context_.create_queue();
    in_flight_ = true;
    return queue_.get();
  }

 private:
  void call(const ClKernel& kernel, std::span<void* const> arguments, int64_t group_count) {
    const auto run_group = [&](int64_t group) {
      call_group(kernel, arguments, group, group_count);
    };
    const int64_t stack_bytes = kernel.private_bytes + kStackMargin;
    if (stack_bytes < std::min(stack_room(), Thread::kStackBytes)) {
      if (group_count == 1) return run_group(0);
      return workers_.run(group_count, run_group);
    }
    const auto run_all = [&] {
      for (int64_t group = 0; group < group_count; ++group) run_group(group);
    };
    const Thread roomy("jaxe-kernel", run_all, stack_bytes + Thread::kStackBytes);
  }

  const Context& context_;
  WorkerPool& workers_;
  Owned queue_;
  bool in_flight_ = false;
};

}  // namespace

std::unique_ptr<Queue> make_cpu_queue(const Context& context, WorkerPool& workers) {
  return std::make_unique<CpuQueue>(context, workers);
}

}  // namespace jaxe::driver::opencl
