// The key-value store that the caller lends to PJRT_Client_Create.
#pragma once

#include "plugin/pjrt/abi.h"
#include "runtime/cluster/store.h"

namespace jaxe::pjrt {

// These fields hold garbage unless the job has several processes.
struct StoreCallbacks {
  Failure* (*get)(void* args);
  void* get_state;
  Failure* (*put)(void* args);
  void* put_state;
};

// Each client has keys of its own, so processes must make theirs in the same order.
cluster::Store open_store(const StoreCallbacks& callbacks, int process_index, int process_count,
                          double timeout_seconds);

}  // namespace jaxe::pjrt
