#include "runtime/ffi/registry.h"

#include <strings.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/hash.h"
#include "runtime/ffi/builtin_handlers.h"

namespace jaxe::runtime::ffi {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Bundle> for_device = builtin_targets();
  std::map<std::string, Bundle> for_cpu;
  std::vector<Type> types;
  Preparer preparer = [](const std::string&) {};
  int newest_minor = kMinorVersion;
};

// Never destroyed, because executables may outlive static destructors.
Registry& registry() {
  static auto* const state = new Registry;
  return *state;
}

bool is_named(std::string_view text, const char* name) {
  return strcasecmp(std::string(text).c_str(), name) == 0;
}

template <typename Matches>
std::optional<Type> find_type_that(Matches matches) {
  const std::lock_guard lock(registry().mutex);
  const auto found = std::find_if(registry().types.begin(), registry().types.end(), matches);
  if (found == registry().types.end()) return {};
  return *found;
}

}  // namespace

void register_target(std::string_view name, std::string_view platform, const Bundle& bundle) {
  const bool for_cpu = is_named(platform, "cpu") || is_named(platform, "host");
  if (!for_cpu && !is_named(platform, "oneapi")) {
    invalid("jaxe cannot register the FFI target ", name, " for the platform ", platform);
  }
  if (!bundle.execute) invalid("the FFI target ", name, " has no execute handler");
  const std::lock_guard lock(registry().mutex);
  auto& targets = for_cpu ? registry().for_cpu : registry().for_device;
  if (targets.emplace(name, bundle).first->second != bundle) {
    fail(ErrorCode::kAlreadyExists, "the FFI target ", name, " is already registered for ",
         platform, ", with another handler");
  }
}

std::optional<Registered> find_target(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  for (const bool for_cpu : {false, true}) {
    const auto& targets = for_cpu ? registry().for_cpu : registry().for_device;
    if (const auto found = targets.find(name); found != targets.end()) {
      return Registered{found->second, for_cpu};
    }
  }
  return {};
}

void set_preparer(Preparer preparer) {
  const std::lock_guard lock(registry().mutex);
  registry().preparer = std::move(preparer);
}

void prepare_target(const std::string& name) {
  std::unique_lock lock(registry().mutex);
  const Preparer preparer = registry().preparer;
  lock.unlock();  // it may register targets
  preparer(name);
}

int64_t register_type(std::string_view name, int64_t id, Deleter deleter) {
  const std::lock_guard lock(registry().mutex);
  for (Type& known : registry().types) {
    if (known.name == name && (id == 0 || id == known.id)) {
      if (!known.deleter) known.deleter = deleter;
      return known.id;
    }
    if (known.name == name || known.id == id) {
      fail(ErrorCode::kAlreadyExists, "the FFI type ", name, " (id ", id, ") clashes with ",
           known.name, " (id ", known.id, ")");
    }
  }
  if (id == 0) id = static_cast<int64_t>(digest_of(name).low >> 1) | 1;
  registry().types.push_back({id, std::string(name), deleter});
  return id;
}

std::optional<Type> find_type(int64_t id) {
  return find_type_that([&](const Type& type) { return type.id == id; });
}

std::optional<Type> find_type(std::string_view name) {
  return find_type_that([&](const Type& type) { return type.name == name; });
}

std::string type_name(int64_t id) { return find_type(id).value_or(Type()).name; }

void accept_minor_version(int minor) {
  const std::lock_guard lock(registry().mutex);
  registry().newest_minor = std::max(registry().newest_minor, minor);
}

Metadata shake_hands(const std::string& name, Handler handler) {
  Metadata metadata;
  MetadataRequest request{.metadata = &metadata};
  CallFrame frame{.api = api_table()};
  frame.header.extensions = &request.extension;
  if (const std::unique_ptr<Error> error{handler(&frame)}) {
    fail(error->code(), "the FFI target ", name, " cannot be used: ", error->what());
  }
  const std::lock_guard lock(registry().mutex);
  const Version& version = metadata.version;
  if (version.major != 0 || version.minor < 1 || version.minor > registry().newest_minor) {
    fail(ErrorCode::kFailedPrecondition, "the FFI target ", name, " was built for version ",
         version.major, ".", version.minor, " of the XLA FFI, and jaxe runs 0.1 to 0.",
         registry().newest_minor);
  }
  return metadata;
}

}  // namespace jaxe::runtime::ffi
