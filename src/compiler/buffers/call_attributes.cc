#include "compiler/buffers/call_attributes.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "compiler/hlo/literal.h"

namespace jaxe::compiler {
namespace {

using program::Attribute;
using Kind = Attribute::Kind;

constexpr int kDeepestNesting = 100;
constexpr int64_t kMaxElements = int64_t{1} << 28;

template <typename Number, typename... Base>
Number number_from(std::string_view word, Base... base) {
  Number value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value, base...);
  if (error != std::errc() || end != word.end()) invalid('"', word, "\" is not a number");
  return value;
}

DType dtype_from(std::string_view word) {
  if (word == "i1") return DType::kPred;
  if (word == "index") return DType::kS64;
  std::string name(word);
  if (word.starts_with("ui") || word.starts_with("si")) name.erase(1, 1);
  if (word.starts_with('i')) name[0] = 's';
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  for (const DTypeInfo& type : all_dtypes()) {
    if (type.name == name && (is_integer(type.dtype) || is_float(type.dtype))) return type.dtype;
  }
  unimplemented("the type \"", word, "\" is not supported");
}

// A float that has no short decimal form is written as its bits.
uint64_t bits_from(std::string_view word, DType dtype) {
  if (word == "true" || word == "false") return word == "true" ? 1 : 0;
  if (word.starts_with("0x")) return number_from<uint64_t>(word.substr(2), 16);
  if (is_float(dtype)) return hlo::encode_float(dtype, number_from<double>(word));
  return word.starts_with('-') ? number_from<int64_t>(word) : number_from<uint64_t>(word);
}

Attribute from_words(Kind kind, DType dtype, const std::vector<std::string_view>& words) {
  Attribute attribute = {.kind = kind, .dtype = dtype};
  for (const std::string_view word : words)
    hlo::append_bits(attribute.bytes, dtype, bits_from(word, dtype));
  return attribute;
}

// Booleans come either one to a byte or, like this, one to a bit.
std::string unpack_bits(const std::string& packed, int64_t count) {
  std::string bytes;
  for (int64_t i = 0; i < count; ++i) bytes += static_cast<char>(packed[i / 8] >> (i % 8) & 1);
  return bytes;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Attribute whole() {
    Attribute result = rest_.empty() ? Attribute() : dictionary(0);
    skip_space();
    if (!rest_.empty()) expected("the end");
    return result;
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    invalid("expected ", what, " before \"", rest_.substr(0, 40), '"');
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool sees(std::string_view token) {
    skip_space();
    return rest_.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!sees(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) expected(concat('"', token, '"'));
  }

  std::string_view take(size_t count) {
    if (count > rest_.size()) expected("more");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // A name, a number or a type.
  std::string_view word() {
    skip_space();
    const size_t length = std::min(rest_.find_first_of(" \t\r\n,:=<>{}[]()\"#"), rest_.size());
    if (length == 0) expected("a number, a string, an array or a dictionary");
    return take(length);
  }

  std::string quoted() {
    expect("\"");
    std::string text;
    for (char letter = take(1)[0]; letter != '"'; letter = take(1)[0]) {
      if (letter != '\\') {
        text += letter;
      } else if (const size_t escape = std::string_view("nt\"\\").find(rest_.substr(0, 1));
                 escape != std::string::npos) {
        take(1);
        text += "\n\t\"\\"[escape];
      } else {
        text += static_cast<char>(number_from<uint8_t>(take(2), 16));
      }
    }
    return text;
  }

  // Words up to the closing angle bracket, whatever lists they are nested in.
  std::vector<std::string_view> elements() {
    std::vector<std::string_view> words;
    while (!accept(">")) {
      if (!accept("[") && !accept("]") && !accept(",")) words.push_back(word());
    }
    return words;
  }

  // Of "tensor<2x3xf32>".
  std::pair<DType, int64_t> type_and_count() {
    expect(":");
    expect("tensor<");
    std::string_view type = word();
    expect(">");
    int64_t count = 1;
    for (size_t x = 0; !type.empty() && std::isdigit(type[0]) != 0; type.remove_prefix(x + 1)) {
      x = type.find('x');
      if (x == std::string_view::npos) expected("an element type");
      count *= number_from<uint32_t>(type.substr(0, x));
      if (count > kMaxElements) invalid("an array has too many elements");
    }
    return {dtype_from(type), count};
  }

  Attribute dense() {
    const std::string hex = sees("\"") ? quoted() : "";
    const std::vector<std::string_view> words = elements();
    const auto [dtype, count] = type_and_count();
    Attribute array = from_words(Kind::kArray, dtype, words);
    for (size_t i = 2; i < hex.size(); i += 2) {
      array.bytes +=
          static_cast<char>(number_from<uint8_t>(std::string_view(hex).substr(i, 2), 16));
    }
    if (dtype == DType::kPred && !hex.empty() && std::ssize(array.bytes) == ceil_div(count, 8)) {
      array.bytes = unpack_bits(array.bytes, count);
    }
    if (std::ssize(array.bytes) == byte_width(dtype)) {
      array.bytes = hlo::strided_literal(array.bytes, Shape::array(dtype, {count}), 0, {0});
    }
    if (std::ssize(array.bytes) != count * byte_width(dtype))
      invalid("an array has the wrong length");
    return array;
  }

  Attribute scalar() {
    const std::string_view text = word();
    DType dtype = text.find('.') == std::string_view::npos ? DType::kS64 : DType::kF64;
    if (text == "true" || text == "false") dtype = DType::kPred;
    if (accept(":")) dtype = dtype_from(word());
    return from_words(Kind::kScalar, dtype, {text});
  }

  Attribute value(int depth) {
    if (sees("{")) return dictionary(depth + 1);
    if (sees("\"")) return {.kind = Kind::kString, .bytes = quoted()};
    if (accept("dense<")) return dense();
    if (!accept("array<")) return scalar();
    const DType dtype = dtype_from(word());
    accept(":");
    return from_words(Kind::kArray, dtype, elements());
  }

  Attribute dictionary(int depth) {
    if (depth > kDeepestNesting) invalid("dictionaries are nested too deeply");
    Attribute result;
    expect("{");
    while (!accept("}")) {
      if (!result.entries.empty()) expect(",");
      std::string name = sees("\"") ? quoted() : std::string(word());
      expect("=");
      result.entries.push_back(value(depth));
      result.entries.back().name = std::move(name);
    }
    std::stable_sort(result.entries.begin(), result.entries.end(),
                     [](const Attribute& a, const Attribute& b) { return a.name < b.name; });
    return result;
  }

  std::string_view rest_;
};

}  // namespace

Attribute parse_call_attributes(std::string_view text) { return Parser(text).whole(); }

}  // namespace jaxe::compiler
