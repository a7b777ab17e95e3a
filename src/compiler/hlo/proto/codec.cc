#include "compiler/hlo/proto/codec.h"

#include <cstring>

namespace jaxe::hlo {
namespace {

constexpr int kDeepestNesting = 100;

// A tag takes at most two bytes here, and is followed by a length or a value of zero.
bool is_empty(const wire::Field& field) {
  return field.encoded().size() == (field.number() < 16 ? 2U : 3U) && field.encoded().back() == 0;
}

}  // namespace

Codec::Codec(std::string_view message, int depth)
    : is_reading_(true), depth_(depth), unbound_(wire::fields(message)) {
  if (depth > kDeepestNesting) invalid("an HLO message is nested too deeply");
}

std::vector<wire::Field> Codec::take(int number) {
  std::vector<wire::Field> taken;
  std::erase_if(unbound_, [&](const wire::Field& field) {
    if (field.number() == number) taken.push_back(field);
    return field.number() == number;
  });
  return taken;
}

void Codec::bind(int number, int64_t& value) {
  if (!is_reading_) {
    writer_.integer(number, value);
    return;
  }
  value = 0;
  for (const wire::Field& field : take(number)) value = field.integer();
}

void Codec::bind(int number, bool& value) {
  int64_t integer = value ? 1 : 0;
  bind(number, integer);
  if (is_reading_) value = integer != 0;
}

void Codec::bind(int number, float& value) {
  if (!is_reading_) {
    writer_.fixed32(number, value);
    return;
  }
  value = 0;
  for (const wire::Field& field : take(number)) {
    if (field.fixed_bytes().size() != sizeof value) invalid("field ", number, " is not a float");
    std::memcpy(&value, field.fixed_bytes().data(), sizeof value);
  }
}

void Codec::bind(int number, std::string& value) {
  if (!is_reading_ && !value.empty()) writer_.bytes(number, value);
  for (const wire::Field& field : take(number)) value = field.bytes();
}

void Codec::bind(int number, Dims& values) {
  if (!is_reading_) writer_.integers(number, values);
  for (const wire::Field& field : take(number)) field.append_integers(values);
}

void Codec::message(int number, const Bindings& bindings) {
  if (is_reading_) {
    const std::vector<wire::Field> found = take(number);
    Codec inner(found.empty() ? std::string_view() : found.back().bytes(), depth_ + 1);
    bindings(inner);
  } else {
    Codec inner;
    bindings(inner);
    writer_.message(number, inner.writer_);
  }
}

void Codec::encoded(std::initializer_list<int> numbers, std::string& fields) {
  if (!is_reading_) writer_.encoded(fields);
  for (const int number : numbers) {
    for (const wire::Field& field : take(number)) fields += field.encoded();
  }
}

void Codec::rest(std::string& fields) {
  if (!is_reading_) writer_.encoded(fields);
  for (const wire::Field& field : unbound_) fields += field.encoded();
  unbound_.clear();
}

void Codec::drop_empty() { std::erase_if(unbound_, is_empty); }

}  // namespace jaxe::hlo
