// Refuses kernel IR that OpenCL would misread, or run with undefined behaviour and no message.
#pragma once

#include "compiler/kernel/ir.h"

namespace jaxe::kernel {

// Raises an internal error unless values are defined before their uses and in scope, types agree,
// every work-item that a barrier or sub-group call involves reaches it, and the two halves of a
// split barrier come in pairs.
void verify(const Function& function);

}  // namespace jaxe::kernel
