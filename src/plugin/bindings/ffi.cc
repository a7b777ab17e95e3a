// Registering FFI targets and types, and filling execution contexts.

#include "plugin/bindings/export.h"
#include "plugin/bindings/python_gate.h"
#include "runtime/core/user_data.h"
#include "runtime/ffi/registry.h"

namespace jaxe::bindings {

namespace ffi = runtime::ffi;

JAXE_BINDING void jaxe_private_accept_ffi_version(int minor) { ffi::accept_minor_version(minor); }

JAXE_BINDING const char* jaxe_private_register_target(const char* name, const char* platform,
                                                      const ffi::Bundle* bundle) {
  return message_of([&] { ffi::register_target(name, platform, *bundle); });
}

// `prepare` reports how it went to jaxe_private_finish_preparing.
JAXE_BINDING void jaxe_private_set_preparer(void (*prepare)(const char*, runtime::Outcome*)) {
  ffi::set_preparer([prepare](const std::string& name) {
    runtime::Outcome failure =
        Error(ErrorCode::kCancelled, concat("setting up ", name, " was interrupted"));
    call_python([&] { prepare(name.c_str(), &failure); });
    if (failure) throw Error(*failure);
  });
}

// `message` is null for success.
JAXE_BINDING void jaxe_private_finish_preparing(runtime::Outcome* failure, const char* message) {
  failure->reset();
  if (message) failure->emplace(ErrorCode::kFailedPrecondition, message);
}

// Null if there is no such target.
JAXE_BINDING ffi::Handler jaxe_private_find_handler(const char* name, bool instantiate) {
  const ffi::Bundle bundle = ffi::find_target(name).value_or(ffi::Registered()).bundle;
  return instantiate ? bundle.instantiate : bundle.execute;
}

JAXE_BINDING const char* jaxe_private_register_type(const char* name, int64_t* id,
                                                    const ffi::TypeInfo* info) {
  return message_of([&] { *id = ffi::register_type(name, *id, info ? info->deleter : nullptr); });
}

// Zero if there is no such type.
JAXE_BINDING int64_t jaxe_private_find_type(const char* name) {
  return ffi::find_type(name).value_or(ffi::Type()).id;
}

// `finish(key)` is called once the scope is closed and the executions that it reached have ended.
JAXE_BINDING ExecutionContext* jaxe_private_open_context(void (*finish)(int64_t), int64_t key) {
  const runtime::SharedContext context(new ExecutionContext, [=](ExecutionContext* unused) {
    delete unused;
    try_python([&] { finish(key); });
  });
  runtime::open_scope(context);
  return context.get();
}

JAXE_BINDING void jaxe_private_close_context(const ExecutionContext* context) {
  runtime::close_scope(*context);
}

JAXE_BINDING const char* jaxe_private_insert(ExecutionContext* context, int64_t type_id,
                                             void* data) {
  return message_of([&] { runtime::insert_entry(*context, type_id, data); });
}

JAXE_BINDING const char* jaxe_private_lookup(const ExecutionContext* context, int64_t type_id,
                                             void** data) {
  return message_of([&] {
    const Found<void> found = context->lookup(type_id, ffi::type_name(type_id).c_str());
    if (!found.ok()) invalid(found.message());
    *data = found.value();
  });
}

}  // namespace jaxe::bindings
