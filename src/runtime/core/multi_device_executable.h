// A program loaded on all of its devices that belong to this process.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/collectives/rendezvous.h"
#include "runtime/core/executable.h"

namespace jaxe::runtime {

class MultiDeviceExecutable {
 public:
  MultiDeviceExecutable(DeviceGroup device_group,
                        const std::shared_ptr<const program::Program>& program);

  // One for each device of this process, in the order of their positions.
  const std::vector<std::shared_ptr<const Executable>>& members() const { return members_; }

  // Executable::execute for every member, whose arguments follow each other. Launches that hold
  // collectives run in one order on all devices, whichever threads start them.
  std::vector<Results> execute(std::span<Buffer* const> arguments,
                               const ExecuteOptions& options) const;

 private:
  const std::shared_ptr<const DeviceGroup> device_group_;
  std::vector<std::shared_ptr<const Executable>> members_;
  bool has_exchanges_ = false;
};

}  // namespace jaxe::runtime
