// Functions that call those of other launches, and take their slices as arguments. Equal callees
// give equal wrappers, whatever memory they are given.
#pragma once

#include <optional>
#include <vector>

#include "base/target.h"
#include "compiler/codegen/kernel_module.h"
#include "program/program.h"

namespace jaxe::codegen {

// The thunks name functions of the module where they would name kernels.
struct LaunchContext {
  KernelModule& module;
  const Target& target;
  std::vector<bool> is_on_device;  // by slot: kernels are known to reach it
  // Of the parallel loop that the thunks are in, whose threads each move the slices in that share.
  std::optional<program::Shares> shares;

  const KernelModule::Function& function_of(const program::KernelThunk& launch) const {
    return module.at(launch.kernel);
  }
  // The launch that a thunk is, or that has a copy's effect. Nothing if no wrapper can call it.
  std::optional<program::KernelThunk> as_callable(const program::Thunk& thunk) const;
};

bool overlap(const program::Slice& a, const program::Slice& b);

// Whether one work-group does all of its tasks in about the time of a launch.
bool fits_one_group(const program::KernelThunk& launch, const KernelModule& module);
// All tasks of a launch in the caller's work-group, with a barrier after each. False as for
// KernelModule::call.
bool call_in_one_group(kernel::Builder& caller, const KernelModule& module,
                       const program::KernelThunk& launch,
                       const std::vector<kernel::Value>& pointers);

class Wrapper {
 public:
  Wrapper(const LaunchContext& context, int64_t group_size);

  kernel::Builder& builder() { return builder_; }
  kernel::Buffer add_argument(const program::Slice& slice, bool is_written);
  // Counts the launch's work as its own, and returns the buffers of its arguments.
  std::vector<kernel::Buffer> take_in(const program::KernelThunk& launch);
  std::vector<kernel::Value> pointers_to(const std::vector<kernel::Buffer>& buffers);
  program::KernelThunk finish(int64_t group_count);

 private:
  const LaunchContext& context_;
  kernel::Builder builder_;
  KernelModule::Function function_;
  program::KernelThunk launch_;
};

}  // namespace jaxe::codegen
