// The checks of a launch that drivers skip, or report without naming the cause.
#pragma once

#include "runtime/driver/driver.h"

namespace jaxe::driver {

void check_arguments(const Kernel& kernel, size_t argument_count);
void check_launch(const Target& target, const Kernel& kernel, size_t argument_count,
                  int64_t group_count, int64_t group_size);

}  // namespace jaxe::driver
