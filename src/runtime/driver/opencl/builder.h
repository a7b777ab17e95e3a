// OpenCL programs and kernels.
//
// A launch through a queue of Intel's CPU runtime takes 2 to 10 microseconds, more than most of our
// kernels run. That runtime also gives out the address of a kernel's code: a function of a block
// that holds the arguments in order. A plain-function kernel is rewritten to take its group number
// and count as two leading arguments, so that it reads nothing else and the host can call it.
#pragma once

#include <mutex>

#include "runtime/driver/driver.h"
#include "runtime/driver/opencl/context.h"

namespace jaxe::driver::opencl {

struct ClKernel final : Kernel {
  using Function = void (*)(const uintptr_t* arguments, const uintptr_t* group, void* runtime);
  static constexpr size_t kLeadingArguments = 2;

  void enqueue(Handle queue, std::span<void* const> arguments, int64_t group_count,
               int64_t group_size) const;
  bool runs_on_calling_thread() const override { return function != nullptr; }

  const Context* context = nullptr;
  std::shared_ptr<const Module> module;

  // Either the code and the stack that it needs,
  Function function = nullptr;
  int64_t private_bytes = 0;
  // or an object for queues, which holds arguments and so takes one launch at a time.
  Owned handle;
  mutable std::mutex mutex;
};

class ClBuilder final : public Builder {
 public:
  // `machine` tells apart devices of one name that cannot run each other's code.
  ClBuilder(const Context& context, const std::string& machine, bool direct_calls);

  std::string binary_format() const override { return binary_format_; }
  std::shared_ptr<const Module> build(std::span<const KernelSource> sources) override;
  std::shared_ptr<const Module> load(std::string_view binary) override;

 private:
  void finish(const Owned& program, const std::string& options) const;

  const Context& context_;
  const bool direct_calls_;
  const std::string options_;
  std::string binary_format_;
};

}  // namespace jaxe::driver::opencl
