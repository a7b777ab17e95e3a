// The process's FFI targets and types, by name.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/ffi/abi.h"

namespace jaxe::runtime::ffi {

struct Registered {
  Bundle bundle;
  bool is_for_cpu = false;
};

// `platform` is "oneapi", or "cpu" (also "host") for a handler that works on host memory, in any
// case. Registering the same again does nothing; another handler under a taken name is an error.
void register_target(std::string_view name, std::string_view platform, const Bundle& bundle);
// One for "oneapi" is preferred.
std::optional<Registered> find_target(const std::string& name);

// JAX registers or initialises some targets only as it lowers a call of them, which a stored
// program skips. The preparer makes up for that, and raises an error if it cannot.
using Preparer = std::function<void(const std::string& name)>;
void set_preparer(Preparer preparer);
void prepare_target(const std::string& name);

// An id of 0 asks for one, which is returned.
int64_t register_type(std::string_view name, int64_t id, Deleter deleter);

struct Type {
  int64_t id = 0;
  std::string name;
  Deleter deleter = nullptr;
};

std::optional<Type> find_type(int64_t id);
std::optional<Type> find_type(std::string_view name);
// Empty if the type is not registered.
std::string type_name(int64_t id);

// Accepts handlers up to the version of the installed jaxlib, which are no newer than its own.
void accept_minor_version(int minor);
// Asks a handler what it is, and raises an error unless we can call it.
Metadata shake_hands(const std::string& name, Handler handler);

}  // namespace jaxe::runtime::ffi
