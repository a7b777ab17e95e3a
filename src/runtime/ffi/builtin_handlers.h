// Writing a handler inside jaxe, and the ones that the runtime itself provides.
#pragma once

#include <map>
#include <string>

#include "runtime/core/event.h"
#include "runtime/ffi/abi.h"

namespace jaxe::runtime::ffi {

// The error that the frame's own runtime makes of `outcome`, or null.
Error* report(const CallFrame& frame, const Outcome& outcome);

// A handler that answers the handshake with `kTraits`, and otherwise runs `kBody`.
template <void (*kBody)(CallFrame&), uint32_t kTraits = 0>
Error* handler(CallFrame* frame) {
  if (Extension* extension = frame->header.extensions;
      extension && extension->type == MetadataRequest::kType) {
    Metadata& metadata = *reinterpret_cast<MetadataRequest*>(extension)->metadata;
    metadata.version = {.minor = 3};  // the oldest with the layouts that we use
    metadata.traits = kTraits;
    return nullptr;
  }
  return report(*frame, outcome_of([&] {
    if (frame->api != api_table()) invalid("jaxe's FFI handlers run on jaxe's devices only");
    kBody(*frame);
  }));
}

std::map<std::string, Bundle> builtin_targets();

}  // namespace jaxe::runtime::ffi
