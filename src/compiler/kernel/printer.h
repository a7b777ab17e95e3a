// Prints kernel IR as OpenCL C.
#pragma once

#include <string>
#include <string_view>

#include "compiler/kernel/ir.h"

namespace jaxe::kernel {

// Types and helpers that printed functions need before them. A program may hold it many times.
std::string_view prelude();

// The parameter list and body of a C function, to follow its name. It takes `int task, int tasks`,
// a `__global char*` for each global buffer, and a `__local char*` if it needs local memory. Equal
// work gives equal text.
std::string print_function(const Function& function);

}  // namespace jaxe::kernel
