// The layouts of the PJRT C API that several files need; each file declares those of its own
// entries. Every argument struct starts with a Header, and most have one of a few forms.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/error.h"

namespace jaxe::pjrt {

// PJRT_Error*: null for success.
struct Failure;

struct Header {
  size_t struct_size = 0;  // the caller's, which tells whether it knows a late field
  void* extensions = nullptr;
};

enum class ExtensionType : int {
  kProfiler = 1,
  kLayouts = 4,
  kFfi = 5,
  kRemoteTransfers = 12,
  kShardings = 19,
  kTransforms = 24
};

struct Extension {
  size_t struct_size;
  ExtensionType type;
  const Extension* next;
};

struct Text {
  const char* data;
  size_t size;

  Text() = default;
  Text(std::string_view text) : data(text.data()), size(text.size()) {}
  std::string_view view() const { return {data, size}; }
};

template <typename Item>
struct List {
  const Item* data;
  size_t size;

  List() = default;
  template <typename Items>
  List(const Items& items) : data(items.data()), size(items.size()) {}
  std::span<const Item> view() const { return {data, size}; }
};

// Some entries have the size first.
template <typename Item>
struct CountedList {
  size_t size;
  const Item* data;

  CountedList() = default;
  template <typename Items>
  CountedList(const Items& items) : size(items.size()), data(items.data()) {}
};

// Bytes that the caller frees with `release(owner)`.
struct OwnedText {
  Text text;
  std::string* owner;
  void (*release)(std::string*);

  OwnedText() = default;
  OwnedText(std::string_view bytes)
      : owner(new std::string(bytes)), release([](std::string* held) { delete held; }) {
    text = Text(*owner);
  }
};

struct NamedValue {
  enum class Type : int { kString, kInteger, kIntegers, kFloat, kBool };

  Header header{sizeof(NamedValue)};
  Text name;
  Type type;
  union {
    const char* string;
    int64_t integer;
    const int64_t* integers;
    float real;
  };
  size_t count = 1;

  NamedValue(std::string_view key, std::string_view text)
      : name(key), type(Type::kString), string(text.data()), count(text.size()) {}
  NamedValue(std::string_view key, int64_t value)
      : name(key), type(Type::kInteger), integer(value) {}
  NamedValue(std::string_view key, float value) : name(key), type(Type::kFloat), real(value) {}
  NamedValue(std::string_view key, std::span<const int64_t> values)
      : name(key), type(Type::kIntegers), integers(values.data()), count(values.size()) {}
};

// The arguments of an entry that acts on one object.
template <typename Object>
struct Action {
  Header header;
  Object* self;
};

// The arguments of an entry that answers one question about one object.
template <typename Object, typename Answer>
struct Query {
  Header header;
  Object* self;
  Answer answer;
};

// Whether the caller's version of the struct `args` has `field`.
template <typename Args, typename Field>
bool has_field(const Args& args, const Field& field) {
  return reinterpret_cast<const char*>(&field) + sizeof(Field) <=
         reinterpret_cast<const char*>(&args) + args.header.struct_size;
}

}  // namespace jaxe::pjrt
