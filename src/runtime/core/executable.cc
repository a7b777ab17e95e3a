#include "runtime/core/executable.h"

#include <algorithm>
#include <utility>

#include "program/inspect.h"
#include "runtime/core/execution.h"

namespace jaxe::runtime {
namespace {

using program::Slot;

std::atomic<uint64_t> executable_count = 0;

// Raises an error if the program would write to an array that it also has under another name.
void check_distinct(std::span<Buffer* const> arguments, const std::vector<Buffer*>& donated) {
  std::vector<Buffer*> sorted(arguments.begin(), arguments.end());
  std::sort(sorted.begin(), sorted.end());
  for (Buffer* buffer : donated) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), buffer);
    if (last - first == 1) continue;
    invalid("Attempt to donate a buffer that is also another argument of the same call: argument ",
            std::find(arguments.begin(), arguments.end(), buffer) - arguments.begin(),
            " is passed more than once, as in f(donate(a), a)");
  }
}

}  // namespace

Executable::Executable(Device& device, std::shared_ptr<const program::Program> program,
                       int position)
    : device_(device),
      program_(std::move(program)),
      position_(position),
      serial_(++executable_count) {
  program::verify(*program_);
  for (const program::Port& result : program_->results) {
    result_spaces_.push_back(&device.memory_space(result.memory_kind));
  }
  program::for_each_thunk(program_->thunks, [&](const program::Thunk& thunk) {
    const auto* loop = std::get_if<program::WhileThunk>(&thunk.action);
    const auto* call = std::get_if<program::CustomCallThunk>(&thunk.action);
    if (call)
      calls_host_ |=
          !(call_sites_.emplace_back(device, *call).metadata.traits & ffi::kIsLikeAKernel);
    has_exchanges_ |= std::holds_alternative<program::ExchangeThunk>(thunk.action);
    if (calls_host_ || has_exchanges_ || (loop && !loop->trip_count)) has_steady_duration_ = false;
  });
  kernels_ = device.kernels().get(kernel_sources());
  for (const auto& kernel : kernels_)
    kernels_run_on_calling_thread_ &= kernel->runs_on_calling_thread();
  const std::string& constants = program_->constants;
  constants_ = device.default_memory().pool->allocate(std::ssize(constants));
  const program::DeviceIds ids = {static_cast<uint32_t>(position / program_->partitions),
                                  static_cast<uint32_t>(position % program_->partitions)};
  device.run_and_wait([&](driver::Queue& queue) {
    queue.copy(constants_.data(), constants.data(), std::ssize(constants));
    if (position > 0) queue.copy(constants_.data(), &ids, sizeof ids);
  });
}

std::vector<driver::KernelSource> Executable::kernel_sources() const {
  const bool cpu_schedule = device_.info().target.schedule == Target::Schedule::kCpu;
  std::vector<driver::KernelSource> sources;
  for (const program::Kernel& kernel : program_->kernels) {
    sources.push_back({.name = kernel.name,
                       .text = kernel.source,
                       .plain_function = cpu_schedule && kernel.attributes.group_size == 1,
                       .large_registers = kernel.attributes.features.has(Feature::kLargeRegisters),
                       .emulates_fp64 = kernel.attributes.features.has(Feature::kEmulatedFp64)});
  }
  program::for_each_thunk(program_->thunks, [&](const program::Thunk& thunk) {
    const auto* launch = std::get_if<program::KernelThunk>(&thunk.action);
    if (!launch) return;
    driver::KernelSource& source = sources[launch->kernel];
    // What counts is the allocation, however small the slice.
    for (const program::Slice& argument : launch->arguments) {
      source.large_allocations |=
          size_class(program_->slots[argument.slot].size) > driver::kLargestSmallAllocation;
    }
  });
  return sources;
}

void Executable::check_arguments(std::span<Buffer* const> arguments) const {
  const std::vector<program::Port>& parameters = program_->parameters;
  if (arguments.size() != parameters.size()) {
    invalid(program_->name, " takes ", parameters.size(), " arguments, not ", arguments.size());
  }
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Shape& given = arguments[index]->shape();
    const Shape& wanted = parameters[index].shape;
    // JAX starts a chain of tokens with an empty array.
    if (wanted.is_token() ? given.byte_size() != 0 : given != wanted) {
      invalid("argument ", index, " of ", program_->name, " must be ", wanted.to_string(), ", not ",
              given.to_string());
    }
    if (given.minor_to_major != wanted.minor_to_major)
      invalid("argument ", index, " of ", program_->name,
              " has another layout than it was compiled for");
    if (arguments[index]->space().device != &device_) {
      invalid("argument ", index, " of ", program_->name, " is on device ",
              arguments[index]->space().device->id(), ", and the program on device ", device_.id());
    }
  }
}

Results Executable::execute(std::span<Buffer* const> arguments,
                            const ExecuteOptions& options) const {
  return start(prepare(arguments, options));
}

std::unique_ptr<Execution> Executable::prepare(std::span<Buffer* const> arguments,
                                               const ExecuteOptions& options) const {
  check_arguments(arguments);
  auto execution = std::make_unique<Execution>(shared_from_this(), arguments, options.context);
  device_.stream().wait_for_room(*execution);
  std::vector<Buffer*>& donated = execution->donated;
  for (const program::Port& result : program_->results) {
    const Slot& slot = program_->slots[result.slot];
    if (slot.kind == Slot::Kind::kDonated && !contains(options.kept_arguments, slot.parameter)) {
      donated.push_back(arguments[slot.parameter]);
    }
  }
  if (!donated.empty()) check_distinct(arguments, donated);
  return execution;
}

Results Executable::start(std::unique_ptr<Execution> execution) const {
  if (!execution->donated.empty()) {
    for (Buffer* buffer : std::exchange(execution->donated, {})) buffer->erase();
    execution->take_over_donations();
  }
  Results results{execution->outputs(), execution->done};
  device_.stream().submit(std::move(execution));
  return results;
}

}  // namespace jaxe::runtime
