#include "plugin/bindings/python_gate.h"

#include "base/gate.h"
#include "plugin/bindings/export.h"
#include "plugin/service/compile.h"
#include "runtime/driver/library.h"

namespace jaxe::bindings {
namespace {

Gate gate;

}  // namespace

bool try_python(const std::function<void()>& call) {
  const Gate::Visit visit(gate);
  if (visit.is_admitted()) call();
  return visit.is_admitted();
}

void call_python(const std::function<void()>& call) {
  if (!try_python(call)) fail(ErrorCode::kCancelled, "Python is exiting");
}

// Returns when the calls in progress have, and the compiles.
JAXE_BINDING void jaxe_private_close_gate() {
  if (driver::is_forked_child()) return;  // those are the parent's
  pjrt::stop_compiling();
  gate.close();
}

}  // namespace jaxe::bindings
