// XLA_FFI_Api: the functions that handlers call.

#include <algorithm>
#include <array>

#include "base/c_entry.h"
#include "runtime/ffi/builtin_handlers.h"
#include "runtime/ffi/invocation.h"
#include "runtime/ffi/registry.h"
#include "runtime/ffi/thread_pool.h"

namespace jaxe::runtime::ffi {
namespace {

using Entry = Error* (*)(void* args);

Error* make_error(const std::exception& exception) { return new Error(as_error(exception)); }

template <typename Body>
Entry entry(Body body) {
  return c_entry<make_error>(body);
}

struct CreateErrorArgs {
  Header header;
  const char* message;
  ErrorCode code;
};

struct ErrorArgs {
  Header header;
  Error* error;
  const char* message;
  ErrorCode code;  // since 0.4
};

struct RegisterTargetArgs {
  Header header;
  ByteSpan name;
  ByteSpan platform;
  Bundle bundle;
};

struct RegisterTypeArgs {
  Header header;
  ByteSpan name;
  int64_t* id;
  const TypeInfo* info;
};

struct FutureArgs {
  Header header;
  Future* future;
  Error* error;
};

// The arguments of an entry about the call in progress.
template <typename Rest>
struct CallArgs {
  Header header;
  Invocation* call;
  Rest rest;
};

struct Lookup {
  const int64_t* type_id;
  void* data;
};

struct StateAccess {
  Stage stage;
  const int64_t* type_id;
  void* object;
};

struct Allocate {
  int64_t size;
  int64_t alignment;
  void* data;
};

struct Free {
  int64_t size;
  void* data;
};

struct Schedule {
  void (*task)(void*);
  void* data;
};

struct FindExtension {
  int64_t type;
  const void* extension;
};

std::string_view text_of(ByteSpan span) { return {span.data, span.size}; }

int thread_count(const Invocation& call) { return call.site().device.info().target.compute_units; }

// Its arguments had another layout before.
void require_state_version(const Invocation& call) {
  if (call.site().metadata.version.minor < 3) {
    unimplemented("a handler with state must be built for version 0.3 of the XLA FFI or later");
  }
}

void complete(const Future& future, Outcome outcome) {
  const EventPtr event = future.event;  // the future may be gone as soon as it is ready
  event->complete(std::move(outcome));
}

Error* create_error(void* untyped) {
  const auto& args = *static_cast<CreateErrorArgs*>(untyped);
  const bool is_known =
      args.code >= ErrorCode::kCancelled && args.code <= ErrorCode::kUnauthenticated;
  return new Error(is_known ? args.code : ErrorCode::kUnknown, args.message);
}

struct Table {
  // Handlers for a later version find entries that fail, rather than none.
  static constexpr size_t kCapacity = 48;

  Table() {
    const auto unknown = std::find(entries.begin(), entries.end(), nullptr);
    header.struct_size = reinterpret_cast<char*>(&*unknown) - reinterpret_cast<char*>(this);
    std::fill(unknown, entries.end(), entry([](Header& /*unused*/) {
                unimplemented("the handler needs a later XLA FFI than jaxe has");
              }));
  }

  Header header{};
  Version version{.minor = kMinorVersion};
  const void* internal_api = nullptr;
  std::array<Entry, kCapacity> entries = {
      create_error,
      entry([](ErrorArgs& args) {
        args.message = args.error->what();
        if (args.header.struct_size > offsetof(ErrorArgs, code)) args.code = args.error->code();
      }),
      entry([](ErrorArgs& args) { delete args.error; }),
      entry([](RegisterTargetArgs& args) {
        register_target(text_of(args.name), text_of(args.platform), args.bundle);
      }),
      entry([](CallArgs<void*>& args) { args.rest = args.call->platform_stream(); }),
      entry([](RegisterTypeArgs& args) {
        *args.id =
            register_type(text_of(args.name), *args.id, args.info ? args.info->deleter : nullptr);
      }),
      entry([](CallArgs<Lookup>& args) {
        args.rest.data = args.call->user_data(*args.rest.type_id);
      }),
      entry([](CallArgs<StateAccess>& args) {
        require_state_version(*args.call);
        args.call->set_state(args.rest.stage, *args.rest.type_id, args.rest.object);
      }),
      entry([](CallArgs<StateAccess>& args) {
        require_state_version(*args.call);
        args.rest.object = args.call->state(args.rest.stage, *args.rest.type_id);
      }),
      entry([](CallArgs<Allocate>& args) {
        args.rest.data = args.call->allocate_scratch(args.rest.size, args.rest.alignment);
      }),
      entry([](CallArgs<Free>& args) { args.call->free_scratch(args.rest.data); }),
      entry([](CallArgs<Schedule>& args) {
        schedule([work = args.rest] { work.task(work.data); }, thread_count(*args.call));
      }),
      entry([](CallArgs<int64_t*>& args) { *args.rest = thread_count(*args.call); }),
      entry([](FutureArgs& args) { args.future = new Future; }),
      entry([](FutureArgs& args) { complete(*args.future, {}); }),
      entry([](FutureArgs& args) {
        const std::unique_ptr<Error> error(args.error);
        complete(*args.future, *error);
      }),
      entry([](CallArgs<int64_t>& args) { args.rest = args.call->run_id(); }),
      entry([](CallArgs<int32_t>& args) { args.rest = args.call->site().device.id(); }),
      entry([](CallArgs<FindExtension>& args) { args.rest.extension = nullptr; }),
      entry([](CallArgs<const AttributeList*>& args) {
        static const AttributeList no_custom_options;
        args.rest = &no_custom_options;
      }),
      entry([](CallArgs<LogicalDevice>& args) { args.rest = args.call->logical_device(); }),
  };
};

}  // namespace

const void* api_table() {
  static const Table table;
  return &table;
}

Error* report(const CallFrame& frame, const Outcome& outcome) {
  if (!outcome) return nullptr;
  CreateErrorArgs args{
      {offsetof(CreateErrorArgs, code) + sizeof args.code}, outcome->what(), outcome->code()};
  return static_cast<const Table*>(frame.api)->entries.front()(&args);
}

}  // namespace jaxe::runtime::ffi
