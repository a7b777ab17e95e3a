// Binds C++ values to the fields of one protocol buffer message, for reading or for writing. A
// function that makes the bindings thus describes the message once for both directions.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/shape.h"
#include "base/wire.h"

namespace jaxe::hlo {

class Codec {
 public:
  using Bindings = std::function<void(Codec&)>;

  // For writing. The values that are bound are left as they are.
  Codec() = default;
  // For reading. An absent field reads as zero or empty.
  explicit Codec(std::string_view message, int depth = 0);

  bool is_reading() const { return is_reading_; }

  void bind(int number, int64_t& value);
  void bind(int number, bool& value);
  void bind(int number, float& value);
  void bind(int number, std::string& value);
  void bind(int number, Dims& values);

  template <typename Enum>
  void bind(int number, Enum& value, Enum last) {
    auto integer = static_cast<int64_t>(value);
    bind(number, integer);
    if (integer < 0 || integer > static_cast<int64_t>(last)) {
      unimplemented("field ", number, " of an HLO message has the unknown value ", integer);
    }
    if (is_reading_) value = static_cast<Enum>(integer);
  }

  void message(int number, const Bindings& bindings);

  template <typename Item, typename ItemBindings>
  void messages(int number, std::vector<Item>& items, const ItemBindings& bindings) {
    if (!is_reading_) {
      for (Item& item : items) message(number, [&](Codec& inner) { bindings(inner, item); });
      return;
    }
    for (const wire::Field& field : take(number)) {
      Codec inner(field.bytes(), depth_ + 1);
      bindings(inner, items.emplace_back());
    }
  }

  // The fields with these numbers, as they are encoded.
  void encoded(std::initializer_list<int> numbers, std::string& fields);
  // The fields that no earlier call has bound, as they are encoded.
  void rest(std::string& fields);
  // Forgets the fields that hold nothing.
  void drop_empty();

  // For fields that are not the same in both directions.
  std::vector<wire::Field> take(int number);
  wire::Writer& writer() { return writer_; }

 private:
  bool is_reading_ = false;
  int depth_ = 0;
  std::vector<wire::Field> unbound_;
  wire::Writer writer_;
};

}  // namespace jaxe::hlo
