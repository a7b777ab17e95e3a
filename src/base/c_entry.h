// Entries of C function tables, each of which takes one struct of arguments and returns an error.
#pragma once

#include <exception>

namespace jaxe {

namespace detail {
template <typename Body, typename Args>
Args* arguments_of(void (Body::*)(Args&) const);
}

// The C form of a lambda that takes a reference to the struct and captures nothing. It returns
// null, or what `kConvert` makes of the lambda's exception.
template <auto kConvert, typename Body>
auto c_entry(Body /*unused*/) {
  return +[](void* args) -> decltype(kConvert(std::exception())) {
    try {
      Body()(*static_cast<decltype(detail::arguments_of(&Body::operator()))>(args));
      return nullptr;
    } catch (const std::exception& exception) {
      return kConvert(exception);
    }
  };
}

}  // namespace jaxe
