// A vendor's shared library. It stays loaded for good, and its symbols stay its own.
#pragma once

#include <string>

namespace jaxe::driver {

template <typename Function>
void assign(Function& function, void* address) {
  function = reinterpret_cast<Function>(address);
}

class Library {
 public:
  explicit Library(const std::string& name);

  // Null if the symbol is missing.
  void* find(const char* symbol) const;

  template <typename Function>
  void bind(Function& function, const char* symbol) const {
    assign(function, require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  std::string name_;
  void* handle_;
};

// A GPU's driver does not survive fork(): in the child it hangs, or frees the parent's memory.
bool is_forked_child();
void check_not_forked();

}  // namespace jaxe::driver
