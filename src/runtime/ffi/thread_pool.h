// The threads that FFI handlers schedule their own tasks on.
#pragma once

#include <functional>

namespace jaxe::runtime::ffi {

// Threads are started as tasks need them, up to `thread_count`, and live as long as the process.
void schedule(std::function<void()> task, int thread_count);

}  // namespace jaxe::runtime::ffi
