// What `python -m jaxe tune --export` needs.

#include "plugin/bindings/export.h"
#include "plugin/service/tuning/results.h"

namespace jaxe::bindings {

// The text is valid until this thread's next call.
JAXE_BINDING const char* jaxe_private_tuning_results(const char** text) {
  thread_local std::string results;
  return message_of([&] { *text = (results = pjrt::TuningResults::exported()).c_str(); });
}

}  // namespace jaxe::bindings
