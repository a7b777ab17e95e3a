// Execution contexts, and the FFI extension.

#include "plugin/pjrt/api.h"
#include "plugin/pjrt/objects.h"
#include "runtime/ffi/registry.h"

namespace jaxe::pjrt {
namespace {

namespace ffi = runtime::ffi;

struct CreateContextArgs {
  Header header;
  ExecuteContext* context;
};

struct RegisterTypeArgs {
  Header header;
  Text name;
  int64_t id;
  const ffi::Deleter* info;  // which starts with the deleter
};

struct AddUserDataArgs {
  Header header;
  ExecuteContext* self;
  int64_t type_id;
  void* data;
};

struct RegisterHandlerArgs {
  size_t struct_size;
  Text name;
  ffi::Handler handler;
  Text platform;
};

}  // namespace

void define_ffi_entries(Api& api) {
  api.define("ExecuteContext_Create",
             [](CreateContextArgs& args) { args.context = new ExecuteContext; });
  api.define_destructor<ExecuteContext>("ExecuteContext_Destroy");
  static ExtensionTable<3> table(
      ExtensionType::kFfi,
      {entry([](RegisterTypeArgs& args) {
         args.id = ffi::register_type(args.name.view(), args.id, args.info ? *args.info : nullptr);
       }),
       entry([](AddUserDataArgs& args) {
         runtime::insert_entry(*args.self->entries, args.type_id, args.data);
       }),
       entry([](RegisterHandlerArgs& args) {
         ffi::register_target(args.name.view(), args.platform.view(), {.execute = args.handler});
       })});
  api.add(table.header);
}

}  // namespace jaxe::pjrt
