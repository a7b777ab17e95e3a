// Finding a device, and lending the core a front end and a log.

#include "base/log.h"
#include "plugin/bindings/export.h"
#include "plugin/bindings/python_gate.h"
#include "plugin/service/compile.h"
#include "runtime/core/interrupt.h"
#include "runtime/driver/discovery.h"
#include "runtime/driver/library.h"

namespace jaxe::bindings {
namespace {

// What the Python front end says about a program, one part at a time.
struct Reply {
  pjrt::ConvertedModule module;
  runtime::Outcome failure;
};

}  // namespace

JAXE_BINDING void jaxe_private_add_search_prefix(const char* prefix) {
  driver::add_search_prefix(prefix);
}

JAXE_BINDING const char* jaxe_private_require_device(bool* is_gpu) {
  return message_of([&] {
    try {
      *is_gpu = driver::require_device(Settings::from_environment());
    } catch (const Error& error) {
      // A bad setting is for the client to report, as an exception.
      if (error.code() != ErrorCode::kInvalidArgument) throw;
    }
  });
}

JAXE_BINDING const char* jaxe_private_check_not_forked() {
  return message_of(driver::check_not_forked);
}

JAXE_BINDING void jaxe_private_watch_for_interrupts() { runtime::watch_for_interrupts(); }

JAXE_BINDING void jaxe_private_set_log(void (*write)(LogLevel, const char*)) {
  static decltype(write) python_log;
  python_log = write;
  set_log_sink(
      [](LogLevel level, const char* line) { try_python([&] { python_log(level, line); }); });
}

JAXE_BINDING void jaxe_private_set_front_end(void (*convert)(const char*, size_t, const char*,
                                                             size_t, void* reply)) {
  pjrt::set_front_end([convert](std::string_view mlir, std::string_view options) {
    Reply reply;
    call_python([&] { convert(mlir.data(), mlir.size(), options.data(), options.size(), &reply); });
    if (reply.failure) throw Error(*reply.failure);
    if (reply.module.proto.empty()) fail(ErrorCode::kCancelled, "the front end was interrupted");
    return std::move(reply.module);
  });
}

JAXE_BINDING void jaxe_private_reply(void* handle, const char* part, const char* data,
                                     size_t size) {
  Reply& reply = *static_cast<Reply*>(handle);
  const std::string_view name = part;
  std::string value(data, size);
  if (name == "module") {
    reply.module.proto = std::move(value);
  } else if (name == "parameter_memory_kind") {
    reply.module.parameter_memory_kinds.push_back(std::move(value));
  } else if (name == "result_memory_kind") {
    reply.module.result_memory_kinds.push_back(std::move(value));
  } else if (name.ends_with("_layout")) {  // a byte for each dimension
    (name == "result_layout" ? reply.module.result_layouts : reply.module.parameter_layouts)
        .emplace_back(value.begin(), value.end());
  } else {
    reply.failure.emplace(
        name == "unimplemented" ? ErrorCode::kUnimplemented : ErrorCode::kInvalidArgument, value);
  }
}

}  // namespace jaxe::bindings
