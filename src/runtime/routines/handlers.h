// The custom calls of program/routines.h.
#pragma once

#include "runtime/ffi/abi.h"

namespace jaxe::runtime::routines {

ffi::Bundle fft_handlers();
ffi::Bundle eigh_handlers();

}  // namespace jaxe::runtime::routines
