// The contract between libjaxe.so and the library of the package jaxe-sycl. It is private to those
// two, and uses plain structs because they are built separately.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jaxe/native_queue.h"

namespace jaxe::sycl_package {

// Rises with each change to this file, or to the meaning of a routine.
constexpr int32_t kVersion = 2;

// Of the custom calls that run a routine. Their attributes are its name, `routine`, and a
// dictionary of integers and arrays of them, `options`.
constexpr const char* kTarget = "jaxe_sycl";

struct Handles {
  NativeQueue queue;
  void* device;
  void* context;
};

// Dense and row-major.
struct Array {
  int32_t element_type;  // XLA's PrimitiveType
  size_t rank;
  const int64_t* dims;
};

struct Option {
  const char* name;
  size_t count;
  const int64_t* values;
};

// A call of a library routine, without the data. sycl/src/routines.h describes each routine.
struct Request {
  const char* routine;
  size_t array_count;
  const Array* arrays;  // the operands, then the results
  size_t option_count;
  const Option* options;
};

struct Plan {
  void* handle;
  int64_t workspace_bytes;
  // Its work has a bound whatever the data, so it can be tried on memory that holds anything.
  bool can_rehearse;
};

// Null for success. Otherwise valid until the thread's next call.
using Message = const char*;

// `queue` is a sycl::queue*, which one thread uses at a time.
struct Entries {
  int32_t version;
  // Equal handles give the same queue, until it is unwrapped.
  Message (*wrap)(const Handles* handles, void** queue);
  void (*unwrap)(void* queue);  // before the native queue ends
  Message (*wait)(void* queue);
  // Fails if the libraries cannot take the request. The plan serves every queue of the device.
  Message (*plan)(void* queue, const Request* request, Plan* plan);
  // Returns when the work is done.
  Message (*run)(void* plan, void* queue, void* const* arrays, void* workspace);
  void (*release)(void* plan);
  // The last call. It destroys all that is left, while the drivers still work.
  void (*close)();
};

// Of a function that takes nothing and returns a const Entries*.
constexpr const char* kEntriesSymbol = "jaxe_sycl_entries";

}  // namespace jaxe::sycl_package
