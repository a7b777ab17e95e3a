#include "runtime/driver/library.h"

#include <dlfcn.h>
#include <pthread.h>

#include <mutex>

#include "base/error.h"

namespace jaxe::driver {
namespace {

bool forked = false;

struct Prefixes {
  std::mutex mutex;
  std::vector<std::string> all;
};

Prefixes& prefixes() {
  static auto* const state = new Prefixes;
  return *state;
}

}  // namespace

void add_search_prefix(const std::string& prefix) {
  const std::lock_guard lock(prefixes().mutex);
  prefixes().all.push_back(prefix);
}

std::vector<std::string> search_prefixes() {
  const std::lock_guard lock(prefixes().mutex);
  return prefixes().all;
}

Library::Library(const std::string& name)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) fail(ErrorCode::kNotFound, dlerror());
  [[maybe_unused]] static const int watching =
      pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* Library::require(const char* symbol) const {
  void* address = find(symbol);
  if (!address) fail(ErrorCode::kNotFound, name_, " is too old: it has no ", symbol);
  return address;
}

bool is_forked_child() { return forked; }

void check_not_forked() {
  if (!forked) return;
  fail(ErrorCode::kFailedPrecondition,
       "a oneAPI device cannot be used after fork(): start the process with multiprocessing's "
       "\"spawn\"");
}

}  // namespace jaxe::driver
