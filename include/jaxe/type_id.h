// The type ids under which jaxe itself offers objects to FFI handlers. They need no registration.
#pragma once

#include <cstdint>

// xla::ffi::UserData<T> wants T::id to be of XLA's own type, which jaxe is built without.
#if __has_include("xla/ffi/api/c_api.h")
#include "xla/ffi/api/c_api.h"
namespace jaxe {
using TypeId = XLA_FFI_TypeId;
}
#else
namespace jaxe {
struct TypeId {
  int64_t type_id;
};
}  // namespace jaxe
#endif

namespace jaxe {

constexpr int64_t kExecutionContextTypeId = 0x6a61786500000001;
constexpr int64_t kNativeQueueTypeId = 0x6a61786500000002;

}  // namespace jaxe
