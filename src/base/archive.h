// Plain data as bytes and back, for readers of the very build that wrote them.
//
// Numbers, enums, strings, vectors, optionals, variants and aggregates of those need no code of
// their own, so a field that is added to a struct cannot be forgotten.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace jaxe::archive {
namespace detail {

struct AnyField {
  template <typename Field>
  operator Field() const;
};

template <typename Struct, typename... Fields>
constexpr size_t field_count() {
  if constexpr (requires { Struct{Fields()..., AnyField()}; }) {
    return field_count<Struct, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <typename Struct, typename Visit>
void with_fields(Struct& value, Visit& visit) {
  constexpr size_t kCount = field_count<std::remove_const_t<Struct>>();
#define JAXE_WITH_FIELDS(count, ...) \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = value;     \
    return visit(__VA_ARGS__);       \
  }
  JAXE_WITH_FIELDS(1, a)
  JAXE_WITH_FIELDS(2, a, b)
  JAXE_WITH_FIELDS(3, a, b, c)
  JAXE_WITH_FIELDS(4, a, b, c, d)
  JAXE_WITH_FIELDS(5, a, b, c, d, e)
  JAXE_WITH_FIELDS(6, a, b, c, d, e, f)
  JAXE_WITH_FIELDS(7, a, b, c, d, e, f, g)
  JAXE_WITH_FIELDS(8, a, b, c, d, e, f, g, h)
  JAXE_WITH_FIELDS(9, a, b, c, d, e, f, g, h, i)
  JAXE_WITH_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  JAXE_WITH_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  JAXE_WITH_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
#undef JAXE_WITH_FIELDS
  static_assert(kCount <= 12, "add a row for this many fields");
}

template <typename Value>
constexpr bool kIsNumber = std::is_arithmetic_v<Value> || std::is_enum_v<Value>;

}  // namespace detail

class Writer {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }

  // Behind a checksum and the identity of this build.
  std::string seal() const;

 private:
  template <typename Value>
  void write(const Value& value) {
    if constexpr (detail::kIsNumber<Value>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      detail::with_fields(value, *this);
    }
  }

  void write(const std::string& text) {
    write(text.size());
    bytes_ += text;
  }

  template <typename Item>
  void write(const std::vector<Item>& items) {
    write(items.size());
    for (const Item& item : items) write(item);
  }

  template <typename Item>
  void write(const std::optional<Item>& item) {
    write(static_cast<size_t>(item.has_value()));
    if (item) write(*item);
  }

  template <typename... Choices>
  void write(const std::variant<Choices...>& choice) {
    write(choice.index());
    std::visit(*this, choice);
  }

  std::string bytes_;
};

// Raises an error, which speaks of `what`, for bytes that are damaged or from another build.
class Reader {
 public:
  // Both must outlive the reader.
  Reader(std::string_view sealed, std::string_view what);

  template <typename... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }

 private:
  static constexpr int kDeepestNesting = 4000;

  [[noreturn]] void fail_as_damaged() const;
  std::string_view take(size_t size);
  size_t count_up_to(size_t most);

  template <typename Value>
  void read(Value& value) {
    if constexpr (std::is_same_v<Value, bool>) {
      value = take(1)[0] != 0;
    } else if constexpr (detail::kIsNumber<Value>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else {
      detail::with_fields(value, *this);
    }
  }

  void read(std::string& text) { text = take(count_up_to(rest_.size())); }

  template <typename Item>
  void read(std::vector<Item>& items) {
    if (++depth_ > kDeepestNesting) fail_as_damaged();
    items.clear();
    for (size_t left = count_up_to(rest_.size()); left > 0; --left) read(items.emplace_back());
    --depth_;
  }

  template <typename Item>
  void read(std::optional<Item>& item) {
    item.reset();
    if (count_up_to(1) == 1) read(item.emplace());
  }

  template <typename... Choices>
  void read(std::variant<Choices...>& choice) {
    const size_t wanted = count_up_to(sizeof...(Choices) - 1);
    size_t index = 0;
    ((index++ == wanted ? read(choice.template emplace<Choices>()) : void()), ...);
  }

  std::string_view rest_;
  std::string_view what_;
  int depth_ = 0;
};

// Differs between any two builds of the code that calls it.
const std::string& build_identity();

}  // namespace jaxe::archive
