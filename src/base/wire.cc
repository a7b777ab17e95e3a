#include "base/wire.h"

#include "base/error.h"

namespace jaxe::wire {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

uint64_t take_varint(std::string_view& input) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !input.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(input.front());
    input.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  invalid("malformed protocol buffer: an integer does not end");
}

std::string_view take_bytes(std::string_view& input, uint64_t count) {
  if (count > input.size()) invalid("malformed protocol buffer: a field runs past the end");
  const std::string_view taken = input.substr(0, count);
  input.remove_prefix(count);
  return taken;
}

[[noreturn]] void wrong_type(int number) {
  invalid("malformed protocol buffer: field ", number, " has the wrong wire type");
}

}  // namespace

int64_t Field::integer() const {
  if (wire_type_ != kVarint) wrong_type(number_);
  return static_cast<int64_t>(varint_);
}

std::string_view Field::bytes() const {
  if (wire_type_ != kDelimited) wrong_type(number_);
  return payload_;
}

void Field::append_integers(std::vector<int64_t>& values) const {
  if (wire_type_ == kVarint) {
    values.push_back(integer());
    return;
  }
  for (std::string_view rest = bytes(); !rest.empty();) {
    values.push_back(static_cast<int64_t>(take_varint(rest)));
  }
}

std::string_view Field::fixed_bytes() const {
  if (wire_type_ == kVarint) wrong_type(number_);
  return payload_;
}

std::vector<Field> fields(std::string_view message) {
  std::vector<Field> result;
  while (!message.empty()) {
    const std::string_view start = message;
    const uint64_t tag = take_varint(message);
    if (tag >> 3 == 0 || tag >> 32 != 0) invalid("malformed protocol buffer: bad field number");
    Field field;
    field.number_ = static_cast<int>(tag >> 3);
    field.wire_type_ = static_cast<int>(tag & 7);
    switch (field.wire_type_) {
      case kVarint:
        field.varint_ = take_varint(message);
        break;
      case kFixed64:
        field.payload_ = take_bytes(message, 8);
        break;
      case kFixed32:
        field.payload_ = take_bytes(message, 4);
        break;
      case kDelimited:
        field.payload_ = take_bytes(message, take_varint(message));
        break;
      default:
        wrong_type(field.number_);
    }
    field.encoded_ = start.substr(0, start.size() - message.size());
    result.push_back(field);
  }
  return result;
}

std::string_view bytes_at(std::string_view message, int number) {
  for (const Field& field : fields(message)) {
    if (field.number() == number) return field.bytes();
  }
  return "";
}

int64_t integer_at(std::string_view message, int number) {
  for (const Field& field : fields(message)) {
    if (field.number() == number) return field.integer();
  }
  return 0;
}

Writer& Writer::integer(int number, int64_t value) {
  return value == 0 ? *this : explicit_integer(number, value);
}

Writer& Writer::explicit_integer(int number, int64_t value) {
  varint(static_cast<uint64_t>(number) << 3 | kVarint);
  varint(static_cast<uint64_t>(value));
  return *this;
}

Writer& Writer::fixed32(int number, float value) {
  varint(static_cast<uint64_t>(number) << 3 | kFixed32);
  return encoded({reinterpret_cast<const char*>(&value), sizeof value});
}

Writer& Writer::integers(int number, std::span<const int64_t> values) {
  if (values.empty()) return *this;
  Writer packed;
  for (const int64_t value : values) packed.varint(static_cast<uint64_t>(value));
  return message(number, packed);
}

Writer& Writer::bytes(int number, std::string_view value) {
  varint(static_cast<uint64_t>(number) << 3 | kDelimited);
  varint(value.size());
  return encoded(value);
}

Writer& Writer::encoded(std::string_view fields) {
  data_ += fields;
  return *this;
}

void Writer::varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) data_ += static_cast<char>(value | 0x80);
  data_ += static_cast<char>(value);
}

}  // namespace jaxe::wire
