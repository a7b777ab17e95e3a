// Small operations on strings, without the weight of iostreams.
#pragma once

#include <cctype>
#include <string>
#include <string_view>
#include <type_traits>

namespace jaxe {

template <typename Part>
void append(std::string& text, const Part& part) {
  if constexpr (std::is_arithmetic_v<Part> && !std::is_same_v<Part, char>) {
    text += std::to_string(part);
  } else {
    text += part;
  }
}

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <typename Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& part : parts) {
    if (!first) text += separator;
    append(text, part);
    first = false;
  }
  return text;
}

// How the values of environment variables are read.
inline std::string lower_case_without_spaces(std::string_view text) {
  std::string plain;
  for (const unsigned char c : text) {
    if (!std::isspace(c)) plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

}  // namespace jaxe
