// The functions that python/jaxe calls through ctypes. They are private to the package, and change
// with it. Using no Python API lets one build serve every Python.
#pragma once

#include <string>

#include "runtime/core/event.h"

#define JAXE_BINDING extern "C" __attribute__((visibility("default")))

namespace jaxe::bindings {

// Null if `work` succeeds, and otherwise its error's message, valid until this thread's next one.
template <typename Work>
const char* message_of(Work&& work) {
  thread_local std::string message;
  const runtime::Outcome outcome = runtime::outcome_of(work);
  return outcome ? message.assign(outcome->what()).c_str() : nullptr;
}

}  // namespace jaxe::bindings
