// The table of entries that PJRT clients call, and the one place where exceptions become errors.
#pragma once

#include <array>
#include <string_view>

#include "base/c_entry.h"
#include "plugin/pjrt/abi.h"
#include "runtime/core/event.h"

namespace jaxe::pjrt {

Failure* make_failure(const runtime::Outcome& outcome);
// Destroys the failure, which may be null.
runtime::Outcome take_failure(Failure* failure);

using Entry = Failure* (*)(void* args);

inline Failure* failure_from(const std::exception& exception) {
  return make_failure(runtime::as_error(exception));
}

template <typename Body>
Entry entry(Body body) {
  return c_entry<failure_from>(body);
}

// An extension is its header and then its entries.
template <size_t kCount>
struct ExtensionTable {
  ExtensionTable(ExtensionType type, const std::array<Entry, kCount>& functions)
      : header{sizeof(ExtensionTable), type, nullptr}, entries(functions) {}

  Extension header;
  std::array<Entry, kCount> entries;
};

// PJRT_Api. An entry that is not defined returns UNIMPLEMENTED with its name.
class Api {
 public:
  Api();

  // `name` is the entry's, without "PJRT_".
  template <typename Body>
  void define(std::string_view name, Body body) {
    slot(name) = entry(body);
  }

  template <typename Object>
  void define_destructor(std::string_view name) {
    define(name, [](Action<Object>& args) { delete args.self; });
  }

  Entry& slot(std::string_view name);
  void add(Extension& extension);

 private:
  // Past the entries of the version that we report are more that fail, for callers who do not look.
  static constexpr size_t kCapacity = 192;

  size_t struct_size_;
  const Extension* extensions_ = nullptr;
  struct {
    Header header;
    int major;
    int minor;
  } version_;
  std::array<Entry, kCapacity> entries_;
};

// One for each file of entries.
void define_event_entries(Api& api);
void define_client_entries(Api& api);
void define_buffer_entries(Api& api);
void define_remote_transfer_entries(Api& api);
void define_executable_entries(Api& api);
void define_serialization_entries(Api& api);
void define_profiler_entries(Api& api);
void define_layout_entries(Api& api);
void define_ffi_entries(Api& api);
void define_transform_entries(Api& api);

}  // namespace jaxe::pjrt
