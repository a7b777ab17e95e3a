#include "runtime/core/user_data.h"

#include "base/error.h"
#include "runtime/ffi/registry.h"

namespace jaxe::runtime {
namespace {

thread_local std::vector<SharedContext> open_scopes;

}  // namespace

void open_scope(SharedContext context) { open_scopes.push_back(std::move(context)); }

void close_scope(const ExecutionContext& context) {
  std::erase_if(open_scopes, [&](const SharedContext& open) { return open.get() == &context; });
}

void insert_entry(ExecutionContext& context, int64_t type_id, void* data,
                  ExecutionContext::Deleter deleter) {
  if (context.insert(type_id, data, deleter).ok()) return;
  // Only now is the name worth looking up.
  const Status status = context.insert(type_id, data, deleter, ffi::type_name(type_id).c_str());
  if (!status.ok()) invalid(status.message());
}

UserData::UserData(const SharedContext& given) : sources_(open_scopes) {
  if (given) sources_.push_back(given);
  for (const SharedContext& source : sources_) {
    source->for_each([&](int64_t type_id, void* data) { insert_entry(context_, type_id, data); });
  }
}

}  // namespace jaxe::runtime
