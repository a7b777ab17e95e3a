// Errors and events.

#include "plugin/pjrt/api.h"
#include "plugin/pjrt/objects.h"

namespace jaxe::pjrt {

struct Failure {
  const void* functions;  // PJRT_Error starts with a table of them
  Error error;
};

namespace {

struct FailureFunctions {
  size_t struct_size = sizeof(FailureFunctions);
  size_t instance_size = sizeof(void*);
  void* extensions = nullptr;
  void (*destroy)(Failure*) = [](Failure* self) { delete self; };
  void (*message)(const Failure*, const char**, size_t*) = [](const Failure* self,
                                                              const char** text, size_t* size) {
    *text = self->error.what();
    *size = std::string_view(*text).size();
  };
  ErrorCode (*code)(const Failure*) = [](const Failure* self) { return self->error.code(); };
  void (*for_each_payload)(const Failure*, void*, void*) = [](const Failure*, void*, void*) {};
};

struct OnReadyArgs {
  Header header;
  Event* self;
  void (*callback)(Failure*, void*);
  void* user_data;
};

void throw_outcome(Action<Event>& args) {
  if (const runtime::Outcome& outcome = args.self->event->wait()) throw Error(*outcome);
}

}  // namespace

Failure* make_failure(const runtime::Outcome& outcome) {
  static const FailureFunctions functions;
  return outcome ? new Failure{&functions, *outcome} : nullptr;
}

runtime::Outcome take_failure(Failure* failure) {
  const std::unique_ptr<Failure> owned(failure);
  return owned ? runtime::Outcome(owned->error) : std::nullopt;
}

void define_event_entries(Api& api) {
  api.define_destructor<Failure>("Error_Destroy");
  api.define("Error_Message",
             [](Query<Failure, Text>& args) { args.answer = Text(args.self->error.what()); });
  api.define("Error_GetCode",
             [](Query<Failure, ErrorCode>& args) { args.answer = args.self->error.code(); });
  api.define("Error_ForEachPayload", [](Action<Failure>& /*has none*/) {});

  api.define_destructor<Event>("Event_Destroy");
  api.define("Event_IsReady",
             [](Query<Event, bool>& args) { args.answer = args.self->event->is_ready(); });
  api.define("Event_Error", [](Action<Event>& args) { throw_outcome(args); });
  api.define("Event_Await", [](Action<Event>& args) { throw_outcome(args); });
  api.define("Event_OnReady", [](OnReadyArgs& args) {
    // The callback may destroy the handle.
    const runtime::EventPtr event = args.self->event;
    event->on_ready(
        [callback = args.callback, data = args.user_data](const runtime::Outcome& outcome) {
          callback(make_failure(outcome), data);
        });
  });
}

}  // namespace jaxe::pjrt
