// A custom call in a loaded executable: its handlers, and the state that they made for it.
#pragma once

#include <memory>

#include "runtime/core/device.h"
#include "runtime/ffi/attributes.h"

namespace jaxe::runtime::ffi {

struct State {
  int64_t type_id = 0;
  std::unique_ptr<void, Deleter> object{nullptr, nullptr};
};

struct CallSite {
  // Prepares and finds the target, and runs its instantiate stage. Errors name the call's origin.
  CallSite(Device& on, const program::CustomCallThunk& call);

  Device& device;
  const program::CustomCallThunk& thunk;
  const Attributes attributes;
  Bundle bundle;
  Metadata metadata;
  State state;
};

}  // namespace jaxe::runtime::ffi
