#include "runtime/driver/selector.h"

#include <algorithm>
#include <initializer_list>

#include "base/error.h"

namespace jaxe::driver {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool is_number(const std::string& text) {
  return !text.empty() && text.size() < 9 && text.find_first_not_of("0123456789") == text.npos;
}

bool is_one_of(const std::string& text, std::initializer_list<const char*> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

bool stands_for(const std::string& pattern, int number) {
  return pattern == "*" || (is_number(pattern) && std::stoi(pattern) == number);
}

}  // namespace

const char* name_of(Backend backend) {
  return backend == Backend::kLevelZero ? "level_zero" : "opencl";
}

Selector::Selector(std::string_view text) {
  const auto require = [&](bool condition, const char* rule) {
    if (!condition) invalid("ONEAPI_DEVICE_SELECTOR=\"", text, "\" is not valid: ", rule);
  };
  for (const std::string& term : split(lower_case_without_spaces(text), ';')) {
    if (term.empty()) continue;
    const bool discards = term.front() == '!';
    const std::vector<std::string> sides = split(term.substr(discards), ':');
    require(sides.size() == 2, "a term is BACKEND:DEVICES, as in level_zero:0,1");
    require(is_one_of(sides[0], {"*", "level_zero", "opencl", "cuda", "hip", "native_cpu"}),
            "jaxe's backends are level_zero and opencl");
    for (const std::string& device : split(sides[1], ',')) {
      const std::vector<std::string> path = split(device, '.');
      require(is_number(path[0]) || is_one_of(path[0], {"*", "cpu", "gpu", "fpga"}),
              "a device is a number, cpu, gpu or *");
      require(path.size() == 1 || (path.size() == 2 && (is_number(path[1]) || path[1] == "*")),
              "a tile is DEVICE.NUMBER or DEVICE.*");
      terms_.push_back({discards, sides[0], path[0], path.size() == 2 ? path[1] : ""});
    }
  }
  if (!any_term(false, [](const Term&) { return true; })) terms_.push_back({false, "*", "*", ""});
}

bool Selector::accepts(const Place& place) const {
  const auto matches_place = [&](const Term& term) { return matches(term, place); };
  return any_term(false, matches_place) && !any_term(true, matches_place);
}

bool Selector::names_by_number(const Place& place) const {
  return any_term(false,
                  [&](const Term& term) { return is_number(term.device) && matches(term, place); });
}

bool Selector::names(Backend backend) const {
  return any_term(false, [&](const Term& term) { return term.backend == name_of(backend); });
}

bool Selector::may_accept_gpu(Backend backend) const {
  return any_term(false, [&](const Term& term) {
    return covers(term, backend) && !is_one_of(term.device, {"cpu", "fpga"});
  });
}

bool Selector::covers(const Term& term, Backend backend) {
  return term.backend == "*" || term.backend == name_of(backend);
}

bool Selector::matches(const Term& term, const Place& place) {
  if (!covers(term, place.backend)) return false;
  if (term.device != (place.is_cpu ? "cpu" : "gpu") && !stands_for(term.device, place.number)) {
    return false;
  }
  // Discarding a card discards its tiles, and a device that has no tiles is its own only one.
  if (term.tile.empty()) return !place.tile || term.discards;
  return !place.has_tiles && stands_for(term.tile, place.tile.value_or(0));
}

template <typename Condition>
bool Selector::any_term(bool discards, Condition condition) const {
  return std::any_of(terms_.begin(), terms_.end(), [&](const Term& term) {
    return term.discards == discards && condition(term);
  });
}

}  // namespace jaxe::driver
