// A routine of oneMKL or oneDNN, made ready for one custom call on one device.
#pragma once

#include "jaxe/sycl_package.h"
#include "program/program.h"
#include "runtime/core/device.h"
#include "runtime/ffi/abi.h"

namespace jaxe::runtime::sycl {

class Routine {
 public:
  // Raises an error if the libraries cannot take the call. Its slices do not matter.
  Routine(Device& device, const program::CustomCallThunk& call);
  Routine(const Routine&) = delete;
  ~Routine();

  // `arrays` has the operands and then the results. Returns when the work is done.
  void run(driver::Queue& queue, void* const* arrays) const;
  // Runs it once on memory of its own, where that is possible. Some faults show only at a launch.
  void trial_run() const;

 private:
  Device& device_;
  Dims array_bytes_;
  sycl_package::Plan plan_{};
};

// The handlers of sycl_package::kTarget.
ffi::Bundle routine_handlers();

}  // namespace jaxe::runtime::sycl
