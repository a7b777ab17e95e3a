#include "runtime/ffi/call_site.h"

#include "base/log.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"

namespace jaxe::runtime::ffi {
namespace {

void announce_cpu_target(const std::string& target, bool is_staged) {
  log_once(is_staged ? LogLevel::kWarning : LogLevel::kInfo,
           concat("jaxe: the FFI target ", target, " is registered for \"cpu\" only, so ",
                  is_staged ? "its arrays are copied to the host and back" : "it runs in place"));
}

}  // namespace

CallSite::CallSite(Device& on, const program::CustomCallThunk& call)
    : device(on), thunk(call), attributes(call.attributes) {
  prepare_target(thunk.target);
  const std::optional<Registered> target = find_target(thunk.target);
  if (!target) {
    fail(ErrorCode::kNotFound, "No FFI handler registered for ", thunk.target,
         " on the platform oneapi or cpu, in ", thunk.origin);
  }
  bundle = target->bundle;
  metadata = shake_hands(thunk.target, bundle.execute);
  if (target->is_for_cpu) {
    metadata.traits |= kNeedsHostMemory;
    announce_cpu_target(thunk.target, !device.default_memory().host_can_access);
  }
  const Outcome outcome = outcome_of([&] { state = Invocation(*this).instantiate(); });
  if (outcome) fail(outcome->code(), outcome->what(), ", in ", thunk.origin);
}

}  // namespace jaxe::runtime::ffi
