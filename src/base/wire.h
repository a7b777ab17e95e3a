// The protocol buffer wire format: enough to read and write XLA's messages field by field.
// Malformed input raises an invalid-argument error.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace jaxe::wire {

// One occurrence of a field. It points into the message that it was read from.
class Field {
 public:
  int number() const { return number_; }
  int64_t integer() const;
  std::string_view bytes() const;
  // For a repeated integer field, packed or not.
  void append_integers(std::vector<int64_t>& values) const;
  // For a fixed-width field, packed or not: the values' little-endian bytes.
  std::string_view fixed_bytes() const;
  // The tag and the payload, for carrying a field through without understanding it.
  std::string_view encoded() const { return encoded_; }

 private:
  friend std::vector<Field> fields(std::string_view message);

  int number_ = 0;
  int wire_type_ = 0;
  uint64_t varint_ = 0;
  std::string_view payload_;
  std::string_view encoded_;
};

std::vector<Field> fields(std::string_view message);
// The first field with this number. An absent one reads as empty or zero.
std::string_view bytes_at(std::string_view message, int number);
int64_t integer_at(std::string_view message, int number);

class Writer {
 public:
  // Like proto3, leaves out a zero.
  Writer& integer(int number, int64_t value);
  Writer& explicit_integer(int number, int64_t value);
  Writer& fixed32(int number, float value);
  Writer& integers(int number, std::span<const int64_t> values);
  Writer& bytes(int number, std::string_view value);
  Writer& message(int number, const Writer& value) { return bytes(number, value.data_); }
  Writer& encoded(std::string_view fields);

  const std::string& data() const { return data_; }

 private:
  void varint(uint64_t value);

  std::string data_;
};

}  // namespace jaxe::wire
