// User data that reaches FFI handlers for one execution, without being part of the program.
//
// Header-only, C++17. A context is a list of plain structs, so code from any compiler can share one
// with jaxe. A typed entry's key is `T::id`, a static XLA_FFI_TypeId, as for xla::ffi::UserData<T>.
//
// A handler gets one entry with `.Ctx<ffi::UserData<T>>()`, and the whole context with
// `.Ctx<ffi::UserData<jaxe::ExecutionContext>>()`. A context is not safe to change while another
// thread uses it.
#pragma once

#include <cxxabi.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>
#include <utility>

#include "jaxe/type_id.h"

namespace jaxe {

// Success, or a message.
class [[nodiscard]] Status {
 public:
  Status() = default;
  explicit Status(std::string message) : failed_(true), message_(std::move(message)) {}

  bool ok() const { return !failed_; }
  const std::string& message() const { return message_; }

 private:
  bool failed_ = false;
  std::string message_;
};

// A pointer, or the reason why there is none.
template <typename T>
class [[nodiscard]] Found : public Status {
 public:
  explicit Found(T* value) : value_(value) {}
  explicit Found(Status failure) : Status(std::move(failure)) {}

  T* value() const { return value_; }

 private:
  T* value_ = nullptr;
};

class ExecutionContext {
 public:
  using Deleter = void (*)(void* data);

  static inline TypeId id = {kExecutionContextTypeId};

  ExecutionContext() = default;
  ExecutionContext(const ExecutionContext&) = delete;
  ExecutionContext& operator=(const ExecutionContext&) = delete;

  // Runs the deleters, the newest entry's first.
  ~ExecutionContext() {
    while (Entry* entry = newest_) {
      newest_ = entry->older;
      if (entry->deleter) entry->deleter(entry->data);
      std::free(entry);
    }
  }

  // After a failure the caller still owns `data`. `type_name` is used in errors.
  Status insert(int64_t type_id, void* data, Deleter deleter = nullptr,
                const char* type_name = nullptr) {
    if (type_id == 0) return Status(describe(type_id, type_name) + " is not registered");
    if (find(type_id)) {
      return Status("the execution context already holds " + describe(type_id, type_name));
    }
    auto* entry = static_cast<Entry*>(std::malloc(sizeof(Entry)));
    if (!entry) return Status("out of memory");
    *entry = {newest_, type_id, data, deleter};
    newest_ = entry;
    return {};
  }

  template <typename T>
  Status insert(T* data, Deleter deleter = nullptr) {
    return insert(T::id.type_id, data, deleter, name_of<T>().c_str());
  }

  // Makes a T that the context owns.
  template <typename T, typename... Arguments>
  Status emplace(Arguments&&... arguments) {
    auto data = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    Status status = insert(data.get(), [](void* held) { delete static_cast<T*>(held); });
    if (status.ok()) static_cast<void>(data.release());
    return status;
  }

  Found<void> lookup(int64_t type_id, const char* type_name = nullptr) const {
    if (const Entry* entry = find(type_id)) return Found<void>(entry->data);
    return Found<void>(Status("the execution context holds no " + describe(type_id, type_name)));
  }

  template <typename T>
  Found<T> lookup() const {
    if (const Entry* entry = find(T::id.type_id)) return Found<T>(static_cast<T*>(entry->data));
    return Found<T>(Status(lookup(T::id.type_id, name_of<T>().c_str()).message()));
  }

  // Calls `visit(type_id, data)` for each entry, the newest first.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Entry* entry = newest_; entry; entry = entry->older) {
      visit(entry->type_id, entry->data);
    }
  }

  // The same for a `visit` that returns a Status: stops at the first error, and returns it.
  template <typename Visit>
  Status for_each_until_error(Visit visit) const {
    for (const Entry* entry = newest_; entry; entry = entry->older) {
      Status status = visit(entry->type_id, entry->data);
      if (!status.ok()) return status;
    }
    return {};
  }

 private:
  struct Entry {
    Entry* older;
    int64_t type_id;
    void* data;
    Deleter deleter;
  };

  const Entry* find(int64_t type_id) const {
    const Entry* entry = newest_;
    while (entry && entry->type_id != type_id) entry = entry->older;
    return entry;
  }

  static std::string describe(int64_t type_id, const char* type_name) {
    const std::string number = "type id " + std::to_string(type_id);
    return type_name && *type_name ? type_name + (" (" + number + ")") : number;
  }

  template <typename T>
  static std::string name_of() {
    const std::unique_ptr<char, Deleter> name(
        abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : typeid(T).name();
  }

  Entry* newest_ = nullptr;
};

}  // namespace jaxe
