// A routine of oneMKL or oneDNN, made ready for one custom call on one device.
#pragma once

#include "program/program.h"
#include "runtime/device.h"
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

 private:
  Device& device_;
  void* plan_ = nullptr;
  int64_t workspace_bytes_ = 0;
};

// The handlers of sycl_package::kTarget.
ffi::Bundle routine_handlers();

}  // namespace jaxe::runtime::sycl
