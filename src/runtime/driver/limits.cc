#include "runtime/driver/limits.h"

#include "base/error.h"

namespace jaxe::driver {

void check_arguments(const Kernel& kernel, size_t argument_count) {
  if (argument_count != kernel.argument_count) {
    invalid("the kernel ", kernel.name, " takes ", kernel.argument_count, " arguments, not ",
            argument_count);
  }
}

void check_launch(const Target& target, const Kernel& kernel, size_t argument_count,
                  int64_t group_count, int64_t group_size) {
  check_arguments(kernel, argument_count);
  if (group_size < 1) invalid("the kernel ", kernel.name, " was given empty groups");
  const auto limit = [&](int64_t wanted, int64_t most, const char* what) {
    if (wanted <= most) return;
    invalid("the kernel ", kernel.name, " needs ", wanted, " ", what, ", and the device (",
            target.name, ") allows ", most);
  };
  limit(group_size, target.max_work_group_size, "work-items in a group");
  limit(group_count, target.max_work_items / group_size, "groups");
  limit(kernel.local_memory_bytes, target.local_memory_bytes, "bytes of local memory");
  limit(static_cast<int64_t>(argument_count * sizeof(void*)), target.max_argument_bytes,
        "bytes of arguments");
}

}  // namespace jaxe::driver
