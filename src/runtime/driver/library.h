// Vendors' shared libraries: where to look for them, their functions, and their objects.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace jaxe::driver {

// Installation prefixes, such as a Python environment, that are searched before the system.
void add_search_prefix(const std::string& prefix);
std::vector<std::string> search_prefixes();

template <typename Function>
void assign(Function& function, void* address) {
  function = reinterpret_cast<Function>(address);
}

// It stays loaded for good, and its symbols stay its own.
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

template <typename Status>
struct Release {
  Release(Status (*release)(void*) = nullptr) : function(release) {}
  void operator()(void* handle) const {
    if (!is_forked_child()) function(handle);
  }

  Status (*function)(void*);
};

// A driver's object, which a forked child leaves to its parent.
template <typename Status>
using OwnedHandle = std::unique_ptr<void, Release<Status>>;

}  // namespace jaxe::driver
