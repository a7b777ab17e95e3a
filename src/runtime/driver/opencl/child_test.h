// Tests that may crash or hang, and that the child process jaxe-build therefore runs.
#pragma once

#include <functional>
#include <string>

#include "base/disk_cache.h"
#include "runtime/driver/driver.h"

namespace jaxe::driver::opencl {

struct ChildTest {
  std::string flag;     // follows the library on the command line
  std::string subject;  // in the plural, for messages
};

// The fault that the child finds, or nothing. That is kept in the cache; that it could not try is
// not.
std::string ask_child(const ChildTest& test, Builder& builder, const std::string& library,
                      const CachePlace& place);

// The child's half. Whatever goes wrong in `is_right` is the fault of what is tested, and not of
// the circumstances.
void answer_parent(const ChildTest& test, Device& device, const std::function<bool()>& is_right);

}  // namespace jaxe::driver::opencl
