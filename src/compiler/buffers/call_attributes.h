// Reads the attributes of a typed-FFI custom call, which arrive as the text of an MLIR dictionary:
// {size = 3 : i32, name = "x", scales = array<f32: 1.0, 2.0>, inner = {on = true}}
#pragma once

#include <string_view>

#include "program/program.h"

namespace jaxe::compiler {

// An empty text is an empty dictionary.
program::Attribute parse_call_attributes(std::string_view text);

}  // namespace jaxe::compiler
