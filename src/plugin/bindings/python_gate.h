// Every call from the library into Python goes through here. A thread that asks for Python's lock
// while the interpreter shuts down is killed or hangs, so the package closes the gate before that.
#pragma once

#include <functional>

namespace jaxe::bindings {

// False, without calling, once the gate is closed.
bool try_python(const std::function<void()>& call);
// Raises an error once the gate is closed.
void call_python(const std::function<void()>& call);

}  // namespace jaxe::bindings
