#include "bindings/python_gate.h"

#include <atomic>

#include "bindings/export.h"

namespace jaxe::bindings {
namespace {

std::atomic<bool> closed = false;
std::atomic<int> inside = 0;

}  // namespace

bool try_python(const std::function<void()>& call) {
  ++inside;
  const bool is_open = !closed;
  if (is_open) call();
  if (--inside == 0 && closed) inside.notify_all();
  return is_open;
}

void call_python(const std::function<void()>& call) {
  if (!try_python(call)) fail(ErrorCode::kCancelled, "Python is exiting");
}

// Returns when the calls in progress have.
JAXE_BINDING void jaxe_private_close_gate() {
  closed = true;
  while (const int count = inside) inside.wait(count);
}

}  // namespace jaxe::bindings
