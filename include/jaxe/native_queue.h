// The queue on which an FFI handler must order its device work. Header-only, C++17.
//
// Ask for it with `.Ctx<ffi::UserData<jaxe::NativeQueue>>()`. Work put on it runs after the kernels
// that wrote the operands and before those that read the results, so the handler need not wait. The
// queue is borrowed for the one call; ask it for its context and device.
#pragma once

#include <cstdint>

#include "jaxe/type_id.h"

namespace jaxe {

struct NativeQueue {
  enum class Api : int32_t {
    kOpenCl = 1,  // `handle` is an in-order cl_command_queue; buffers are unified shared memory
    // `handle` is an immediate ze_command_list_handle_t. Put barriers between your own commands.
    kLevelZero = 2,
  };

  static inline TypeId id = {kNativeQueueTypeId};

  Api api;
  void* handle;
};

}  // namespace jaxe
