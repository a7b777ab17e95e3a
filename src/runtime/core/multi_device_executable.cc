#include "runtime/core/multi_device_executable.h"

#include <deque>

#include "runtime/core/execution.h"

namespace jaxe::runtime {

MultiDeviceExecutable::MultiDeviceExecutable(DeviceGroup device_group,
                                             const std::shared_ptr<const program::Program>& program)
    : device_group_(std::make_shared<DeviceGroup>(std::move(device_group))) {
  for (int position = 0; position < std::ssize(device_group_->devices); ++position) {
    if (Device* device = device_group_->devices[position]) {
      members_.push_back(std::make_shared<Executable>(*device, program, position));
    }
  }
  has_exchanges_ = !members_.empty() && members_.front()->has_exchanges();
  if (has_exchanges_ && members_.size() < device_group_->devices.size() &&
      !device_group_->network) {
    fail(ErrorCode::kFailedPrecondition, program->name,
         " has collectives with devices of other processes, and nothing connects this one to them");
  }
}

std::vector<Results> MultiDeviceExecutable::execute(std::span<Buffer* const> arguments,
                                                    const ExecuteOptions& options) const {
  std::vector<std::unique_ptr<Execution>> executions;
  for (size_t index = 0; index < members_.size(); ++index) {
    const size_t count = arguments.size() / members_.size();
    executions.push_back(
        members_[index]->prepare(arguments.subspan(index * count, count), options));
  }
  std::vector<Results> results(members_.size());
  const auto start = [&](size_t index) {
    results[index] = members_[index]->start(std::move(executions[index]));
  };
  if (has_exchanges_) {
    const auto rendezvous = std::make_shared<Rendezvous>(device_group_);
    for (const auto& execution : executions) execution->meet_at(rendezvous);
  }
  if (has_exchanges_ && Stream::in_host_call()) {
    // What a callback starts runs on the spot, and these can only run side by side.
    std::deque<Thread> threads;
    const Outcome refusal = outcome_of([&] {
      for (size_t index = 0; index < members_.size(); ++index) {
        threads.emplace_back("jaxe-member", [&, index] {
          const Stream::HostCall on_behalf_of_the_callback;
          start(index);
        });
      }
    });
    // The others must not wait for a member that got no thread.
    for (size_t index = threads.size(); index < members_.size(); ++index) {
      executions[index]->done->complete(refusal);
    }
    if (refusal) throw Error(*refusal);
  } else {
    static std::mutex launch_order;
    std::unique_lock lock(launch_order, std::defer_lock);
    if (has_exchanges_) lock.lock();
    for (size_t index = 0; index < members_.size(); ++index) start(index);
  }
  return results;
}

}  // namespace jaxe::runtime
